import business
from pydantic_ai import Agent
from pydantic_ai.models.instrumented import InstrumentationSettings

agent = Agent(
    "openai-chat:gpt-5-mini",
    system_prompt="You work for a shop.",
    instructions=lambda: business.PROMPT,
    tools=business.TOOLS,
)


def instrument(provider):
    Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))


async def answer(question):
    return await agent.run(question)
