// node score.js MODEL.onnx < ROWS.json: prints the probability of each row, as JSON.
import { json } from "node:stream/consumers";
import ort from "onnxruntime-node";

function tensor({ name, type, shape }, rows) {
  const values = rows.map((row) => row[name]);
  const size = [rows.length];
  if (type === "int64") return new ort.Tensor(type, values.map(BigInt), size);
  if (type === "float32") return new ort.Tensor(type, values.map((value) => value ?? NaN), size);
  if (shape.length === 1) return new ort.Tensor(type, values.map((value) => value ?? ""), size);
  const longest = Math.max(1, ...values.map((items) => items.length));
  const padded = values.flatMap((items) => [...items, ...Array(longest - items.length).fill("")]);
  return new ort.Tensor(type, padded, [rows.length, longest]);
}

const session = await ort.InferenceSession.create(process.argv[2], { intraOpNumThreads: 1 });
const rows = await json(process.stdin);
const feeds = session.inputMetadata.map((input) => [input.name, tensor(input, rows)]);
const { probability } = await session.run(Object.fromEntries(feeds));
console.log(JSON.stringify([...probability.data]));
