"""Tools of LangChain, the OpenAI Agents SDK, Pydantic AI and FastMCP, made into ours."""
