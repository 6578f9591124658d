// Replays ONNX test cases on onnxruntime-web, with no Python: node check.js FOLDER...
// Each FOLDER is a case, or holds cases at any depth.

import fs from "node:fs";
import path from "node:path";
import ort from "onnxruntime-web";

// By TensorProto.DataType.
const TYPES = {
  1: ["float32", Float32Array],
  2: ["uint8", Uint8Array],
  3: ["int8", Int8Array],
  4: ["uint16", Uint16Array],
  5: ["int16", Int16Array],
  6: ["int32", Int32Array],
  7: ["int64", BigInt64Array],
  9: ["bool", Uint8Array],
  11: ["float64", Float64Array],
};

/** Reads the fields of a TensorProto that ch2o writes: dims (1), data_type (2), raw_data (9). */
function readTensor(file) {
  const bytes = new Uint8Array(fs.readFileSync(file));
  let position = 0;
  const varint = () => {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = bytes[position++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  };
  const fields = { 1: [], 2: [], 8: [], 9: [] };
  while (position < bytes.length) {
    const tag = varint();
    const number = varint();
    fields[tag >> 3].push((tag & 7) === 2 ? bytes.slice(position, (position += number)) : number);
  }
  const [type, Elements] = TYPES[fields[2][0]];
  return new ort.Tensor(type, new Elements(fields[9][0]?.buffer ?? 0), fields[1]);
}

function difference(want, got, tolerance) {
  const [wanted, given] = [want, got].map((tensor) => `${tensor.type}[${tensor.dims}]`);
  if (wanted !== given) return `expected ${wanted}, got ${given}`;
  let allowed = 0;
  if (want.type.startsWith("float")) {
    const larger = (most, x) => (Number.isFinite(x) ? Math.max(most, Math.abs(x)) : most);
    allowed = tolerance * (want.data.reduce(larger, 0) || 1);
  }
  const same = (x, y) => x === y || Object.is(x, y) || Math.abs(Number(x - y)) <= allowed;
  const at = want.data.findIndex((x, i) => !same(x, got.data[i]));
  return at < 0 ? null : `element ${at} is ${got.data[at]}, not ${want.data[at]}`;
}

async function problems(folder) {
  const { tolerance } = JSON.parse(fs.readFileSync(path.join(folder, "ch2o_check.json")));
  const session = await ort.InferenceSession.create(fs.readFileSync(`${folder}/model.onnx`));
  const dataSets = fs.readdirSync(folder).filter((name) => name.startsWith("test_data_set_"));
  const found = dataSets.length ? [] : ["no data set"];
  for (const dataSet of dataSets) {
    const read = (role, i) => readTensor(path.join(folder, dataSet, `${role}_${i}.pb`));
    const feed = Object.fromEntries(session.inputNames.map((name, i) => [name, read("input", i)]));
    const outputs = await session.run(feed);
    session.outputNames.forEach((name, i) => {
      const problem = difference(read("output", i), outputs[name], tolerance);
      if (problem) found.push(`${dataSet}, ${name}: ${problem}`);
    });
  }
  await session.release();
  return found;
}

function findCases(folder) {
  if (fs.existsSync(path.join(folder, "model.onnx"))) return [folder];
  const children = fs.readdirSync(folder, { withFileTypes: true }).filter((e) => e.isDirectory());
  return children.flatMap((child) => findCases(path.join(folder, child.name)));
}

ort.env.wasm.numThreads = 1;
const cases = process.argv.slice(2).flatMap(findCases);
let failed = 0;
for (const folder of cases) {
  const found = await problems(folder).catch((error) => [String(error)]);
  console.log([`${found.length ? "FAIL" : "ok  "} ${folder}`, ...found].join("\n     "));
  failed += found.length > 0;
}
console.log(`onnxruntime-web ${ort.env.versions.web}: ${cases.length - failed} match, ${failed} do not`);
process.exitCode = failed || !cases.length ? 1 : 0;
