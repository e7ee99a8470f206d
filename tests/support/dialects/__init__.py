"""One reply, in each provider's own wire format, streamed or whole as the client asks."""

from tests.support.dialects import anthropic, bedrock, gemini, ollama, openai, openai_responses

DIALECTS = {
    "openai": openai,
    "responses": openai_responses,
    "anthropic": anthropic,
    "gemini": gemini,
    "bedrock": bedrock,
    "ollama": ollama,
}
