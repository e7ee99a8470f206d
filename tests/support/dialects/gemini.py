from langchain_google_genai import ChatGoogleGenerativeAI

from tests.support.dialects.parts import PNG_BASE64, TITLE, URL, sse, whole

JSON = {"response_mime_type": "application/json"}
FINISHES = {"stop": "STOP", "length": "MAX_TOKENS", "filter": "RECITATION", "refusal": "SAFETY"}


def model(server, **options):
    return ChatGoogleGenerativeAI(
        model="gemini-2.5-flash", api_key="MARK-key", base_url=server.url, max_retries=1, **options
    )


def wire_parts(part, texts):
    if part.kind == "image":
        return [{"inlineData": {"mimeType": "image/png", "data": PNG_BASE64}}]
    if part.kind == "failed code":
        return [
            {"executableCode": {"language": "PYTHON", "code": "1 / 0"}},
            {"codeExecutionResult": {"outcome": "OUTCOME_FAILED", "output": "MARK"}},
        ]
    return [{"text": text, "thought": part.kind == "thought"} for text in texts]


def body(parts, **fields):
    candidate = {"index": 0, "content": {"role": "model", "parts": parts}, **fields}
    return {"candidates": [candidate], "modelVersion": "gemini-2.5-flash"}


def respond(parts, finish, path, request):
    if finish == "too long":
        message = "The input token count (MARK) exceeds the maximum number of tokens allowed."
        error = {"code": 400, "status": "INVALID_ARGUMENT", "message": message}
        return whole({"error": error}, 400)
    is_streamed = "streamGenerateContent" in path
    if finish == "blocked prompt":
        blocked = {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}
        return sse([blocked]) if is_streamed else whole(blocked)
    ending = {"finishReason": FINISHES[finish]}
    for part in parts:
        if part.kind == "cited":
            support = {"segment": {"text": part.text}, "groundingChunkIndices": [0]}
            ending["groundingMetadata"] = {
                "groundingChunks": [{"web": {"uri": URL, "title": TITLE}}],
                "groundingSupports": [support],
            }
    if not is_streamed:
        return whole(body([p for part in parts for p in wire_parts(part, [part.text])], **ending))
    chunks = [body([piece]) for part in parts for piece in wire_parts(part, part.pieces)]
    return sse([*chunks, body([{"text": ""}], **ending)])
