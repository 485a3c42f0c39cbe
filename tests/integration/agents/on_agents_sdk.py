import business
from agents import Agent, Runner, function_tool, set_trace_processors

set_trace_processors([])  # The default one uploads traces to OpenAI.

tools = [function_tool(function) for function in business.TOOLS]
agent = Agent(name="support", model="gpt-5-mini", instructions=lambda context, agent: business.PROMPT, tools=tools)


def instrument(provider):
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    OpenAIAgentsInstrumentor().instrument(tracer_provider=provider, exclusive_processor=True)


async def answer(question):
    return await Runner.run(agent, question)
