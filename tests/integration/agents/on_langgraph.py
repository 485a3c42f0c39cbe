import business
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

tools = [tool(function) for function in business.TOOLS]
model = ChatOpenAI(model="gpt-5-mini").bind_tools(tools)

builder = StateGraph(MessagesState)
builder.add_node("think", lambda state: {"messages": [model.invoke([("system", business.PROMPT), *state["messages"]])]})
builder.add_node("tools", ToolNode(tools))
builder.add_edge(START, "think")
builder.add_conditional_edges("think", tools_condition)
builder.add_edge("tools", "think")
graph = builder.compile()


def instrument(provider):
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument(tracer_provider=provider)


def answer(question):
    return graph.invoke({"messages": [("user", question)]})
