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
  10: ["float16", Uint16Array],
  11: ["float64", Float64Array],
  12: ["uint32", Uint32Array],
  13: ["uint64", BigUint64Array],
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

/** A tensor's elements. Those of float16 may come as their bits. */
function elements({ type, data }) {
  if (type !== "float16" || !(data instanceof Uint16Array)) return data;
  return Array.from(data, (bits) => {
    const [sign, exponent, fraction] = [bits >> 15 ? -1 : 1, (bits >> 10) & 31, bits & 1023];
    if (exponent === 31) return fraction ? NaN : sign * Infinity;
    return sign * (exponent ? 1024 + fraction : 2 * fraction) * 2 ** (exponent - 25);
  });
}

function difference(want, got, { tolerance, floor = 0 }) {
  const [wanted, given] = [want, got].map((tensor) => `${tensor.type}[${tensor.dims}]`);
  if (wanted !== given) return `expected ${wanted}, got ${given}`;
  const [xs, ys] = [want, got].map(elements);
  let allowed = 0;
  if (want.type.startsWith("float")) {
    const larger = (most, x) => (Number.isFinite(x) ? Math.max(most, Math.abs(x)) : most);
    const relative = Math.max(tolerance, want.type === "float16" ? 2 ** -7 : 0);
    allowed = relative * (xs.reduce(larger, 0) || 1) + floor;
  }
  const same = (x, y) => x === y || Object.is(x, y) || Math.abs(Number(x - y)) <= allowed;
  const at = xs.findIndex((x, i) => !same(x, ys[i]));
  return at < 0 ? null : `element ${at} is ${ys[at]}, not ${xs[at]}`;
}

async function problems(folder) {
  const settings = JSON.parse(fs.readFileSync(path.join(folder, "ch2o_check.json")));
  const model = fs.readFileSync(`${folder}/model.onnx`);
  const session = await ort.InferenceSession.create(model, { logSeverityLevel: 4 });
  const named = (start) => fs.readdirSync(folder).filter((name) => name.startsWith(start));
  const read = (dataSet, role, i) => readTensor(path.join(folder, dataSet, `${role}_${i}.pb`));
  const feed = (dataSet) =>
    Object.fromEntries(session.inputNames.map((name, i) => [name, read(dataSet, "input", i)]));

  const found = named("test_data_set_").length ? [] : ["no data set"];
  for (const dataSet of named("test_data_set_")) {
    const outputs = await session.run(feed(dataSet));
    session.outputNames.forEach((name, i) => {
      if (settings.random_outputs?.includes(name)) return;
      const problem = difference(read(dataSet, "output", i), outputs[name], settings);
      if (problem) found.push(`${dataSet}, ${name}: ${problem}`);
    });
  }
  // A default graph's run fails. In a portable graph, the guard, which comes last, is not 0.
  const guard = session.outputNames.at(-1);
  for (const dataSet of named("must_fail_")) {
    const outputs = await session.run(feed(dataSet), { logSeverityLevel: 4 }).catch(() => null);
    if (outputs && !(guard.startsWith("guard") && Number(outputs[guard].data[0]))) {
      found.push(`${dataSet}: Python raises, but the graph answers`);
    }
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
