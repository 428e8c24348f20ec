"""OpenAI's Agents SDK, with one tool. The arguments are the base URL, the protocol and the prompt."""

import asyncio
import sys

import agents
from openai import AsyncOpenAI

url, protocol, prompt = sys.argv[1:]
agents.set_tracing_disabled(True)
agents.set_default_openai_client(AsyncOpenAI(base_url=url, api_key="k"), use_for_tracing=False)
agents.set_default_openai_api("responses" if protocol == "responses" else "chat_completions")


@agents.function_tool
def mail(to: str) -> str:
    """Send the letter."""
    print(f"The tool got {to}.")
    return f"Sent to {to}."


async def main():
    agent = agents.Agent(name="Clerk", model="gemini-3", tools=[mail])
    print((await agents.Runner.run(agent, prompt)).final_output)
    streamed = agents.Runner.run_streamed(agent, prompt)
    async for _ in streamed.stream_events():
        pass
    print(streamed.final_output)


asyncio.run(main())
