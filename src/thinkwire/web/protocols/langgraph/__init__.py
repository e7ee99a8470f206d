"""LangChain's agent protocol, as `useStream` from `@langchain/react` speaks it."""
