// openai-node's Realtime client, which sends its key as a subprotocol, with OpenAI's documented way to have a text spoken.
const { writeFileSync } = require("node:fs");
const OpenAI = require("openai");
const { OpenAIRealtimeWebSocket } = require("openai/realtime/websocket");

globalThis.WebSocket ??= require("ws"); // Node.js has its own from version 22 on

const client = new OpenAI({ baseURL: `${process.env.URL}/v1`, apiKey: process.env.KEY });
const realtime = new OpenAIRealtimeWebSocket({ model: "gpt-realtime" }, client);
const parts = [];
process.exitCode = 1;

realtime.on("session.created", () => {
  const instructions = "Say exactly the following:\nThe weather is very nice today. Thank you for calling.";
  realtime.send({ type: "response.create", response: { input: [], instructions } });
});
realtime.on("response.output_audio.delta", ({ delta }) => parts.push(Buffer.from(delta, "base64")));
realtime.on("response.done", ({ response }) => {
  writeFileSync(`${process.env.OUT}/openai-node, Realtime.pcm`, Buffer.concat(parts));
  process.exitCode = response.status === "completed" ? 0 : 1;
  realtime.close();
});
