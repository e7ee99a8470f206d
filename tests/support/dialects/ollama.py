import json

from langchain_ollama import ChatOllama

JSON = {"format": "json"}


def model(server, **options):
    return ChatOllama(model="local", base_url=server.url, reasoning=True, **options)


def respond(parts, finish, path, request):
    def line(done=False, **fields):
        message = {"role": "assistant", "content": "", **fields}
        ending = {"done_reason": finish} if done else {}
        return json.dumps({"model": "local", "message": message, "done": done} | ending) + "\n"

    fields = {"text": "content", "thought": "thinking"}
    lines = [line(**{fields[part.kind]: piece}) for part in parts for piece in part.pieces]
    return 200, {"Content-Type": "application/x-ndjson"}, "".join([*lines, line(True)]).encode()
