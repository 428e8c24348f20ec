// Vercel's AI SDK, with one tool. The arguments are the base URL, the protocol and the prompt.
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [baseURL, protocol, prompt] = process.argv.slice(2);
const provider = (protocol === "messages" ? createAnthropic : createOpenAI)({ baseURL, apiKey: "k" });
const execute = async ({ to }) => {
  console.log(`The tool got ${to}.`);
  return `Sent to ${to}.`;
};
const options = {
  model: provider[protocol]("gpt-5"),
  prompt,
  tools: { mail: tool({ inputSchema: z.object({ to: z.string() }), execute }) },
  stopWhen: stepCountIs(2),
  providerOptions: { openai: { store: false } },
};
console.log((await generateText(options)).text);
console.log(await streamText(options).text);
