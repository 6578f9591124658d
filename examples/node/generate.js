// Generates text with no Python and no search code, from a folder that examples/generate.py wrote:
//   node generate.js FOLDER PROMPT [MOST_TOKENS]

import fs from "node:fs";
import path from "node:path";
import { Tokenizer } from "@huggingface/tokenizers";
import ort from "onnxruntime-web";

const [folder, prompt, limit = "40"] = process.argv.slice(2);
if (!prompt || !/^[1-9]\d*$/.test(limit)) {
  console.error("usage: node generate.js FOLDER PROMPT [MOST_TOKENS]");
  process.exit(2);
}
const read = (name) => fs.readFileSync(path.join(folder, name));
const json = (name) => JSON.parse(read(name));

const tokenizer = new Tokenizer(json("tokenizer.json"), json("tokenizer_config.json"));
const session = await ort.InferenceSession.create(read("model.onnx"));

const { ids } = tokenizer.encode(prompt);
const outputs = await session.run({
  input_ids: new ort.Tensor("int64", ids, [1, ids.length]),
  max_new_tokens: new ort.Tensor("int64", [Number(limit)], []),
});
const tokens = Array.from(outputs[session.outputNames[0]].data, Number);
console.log(tokenizer.decode(tokens, { skip_special_tokens: true }));
