"""Loopback stand-ins for the four model APIs. They are scripts, not models.

Each answers with the next `Say` of its script, plain or streamed, and refuses with a 400 what the real API is
known to refuse: an illegal name or schema, an unpaired call, reasoning that did not come back unchanged.
"""

import base64
import json
import re
from dataclasses import dataclass

from tests.loopback import LoopbackServer, QuietHandler
from tests.wire_rules import RULES, Refused, require


@dataclass
class Say:
    """A model turn. A call is `(name, arguments)`, where the arguments may be raw text."""

    text: str = ""
    calls: tuple = ()
    cut_off: bool = False
    ending: str | None = None
    """A finish reason in the API's own words."""


@dataclass
class Fail:
    status: int = 400
    message: str = "the model is overloaded"
    code: str | None = None


class ModelServer:
    """A step of the script is a `Say`, a `Fail`, raw bytes, or a function of the request that gives one."""

    def __init__(self):
        self.script, self.requests, self.refusals, self.headers = [], [], [], []
        self.turns = 0
        self._http = LoopbackServer(_Handler)
        self._http.model = self
        self.url = self._http.url

    def close(self):
        self._http.close()

    def serve(self, request, stream):
        self.requests.append(request)
        try:
            RULES[self.format]([tool for tool in request.get("tools", []) if not _is_server_tool(tool)])
            self.check(request)
            require(self.script, "the script has run out")
        except Refused as refusal:
            self.refusals.append(str(refusal))
            return Fail(400, str(refusal))
        step = self.script.pop(0)
        step = step(request) if callable(step) else step
        if not isinstance(step, Say):
            return step
        self.turns += 1
        reply = self.reply(step, self.turns, request)
        return sse(self.events(reply)) if stream else json.dumps(reply, default=_parsed).encode()


class _Handler(QuietHandler):
    def do_POST(self):
        request = json.loads(self.read_body())
        stream = request.get("stream") or "streamGenerateContent" in self.path
        self.server.model.headers.append(self.headers)
        body, status = self.server.model.serve(request, stream), 200
        if isinstance(body, Fail):
            status, stream = body.status, False
            body = json.dumps({"error": {"code": body.code or status, "message": body.message}}).encode()
        try:
            self.send_response(status)
            self.send_header("Content-Type", "text/event-stream" if stream else "application/json")
            self.send_header("x-should-retry", "false")
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            pass  # The test has cancelled its run.


def _is_server_tool(tool):
    return tool.get("type", "").startswith("web_search") or "googleSearch" in tool


def sse(events):
    named = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
    return "".join(f"{n}data: {json.dumps(e)}\n\n" for n, e in zip(named, events, strict=True)).encode()


class _Input:
    """Arguments that are text in a stream, and an object in a whole reply."""

    def __init__(self, arguments):
        self.text = _text(arguments)


def _parsed(value):
    try:
        return json.loads(value.text)
    except ValueError:
        return {}


def _text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def _pieces(text):
    return [text[i : i + 7] for i in range(0, len(text), 7)]


def _is_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


class ChatServer(ModelServer):
    """Chat Completions, with DeepSeek's rule on reasoning and DashScope's on replayed arguments."""

    format = "openai"

    def __init__(self):
        super().__init__()
        self._reasoning = {}

    @property
    def environment(self):
        return {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": "test"}

    def check(self, request):
        waiting, seen = [], set()
        for message in request["messages"]:
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "a tool message answers no call")
                require(isinstance(message["content"], str), "a tool message holds only text")
                waiting.remove(message["tool_call_id"])
                continue
            require(not waiting, "a call has no tool message")
            require(message.get("tool_calls") or message.get("content") is not None, "an empty message")
            require(message.get("tool_calls") != [], "tool_calls is empty")
            for call in message.get("tool_calls", ()):
                require(0 < len(call["id"]) <= 40 and call["id"] not in seen, "a bad or repeated call id")
                require(_is_object(call["function"]["arguments"]), "arguments are not a JSON object")
                if call["id"] in self._reasoning:
                    require(
                        message.get("reasoning_content") == self._reasoning[call["id"]], "reasoning is lost"
                    )
                seen.add(call["id"])
                waiting.append(call["id"])
        require(not waiting, "a call has no tool message")

    def reply(self, say, turn, request):
        message = {
            "role": "assistant",
            "content": say.text or None,
            "reasoning_content": f"让我想想 step {turn}",
        }
        for number, (name, arguments) in enumerate(say.calls):
            id = f"call_{turn}_{number}"
            self._reasoning[id] = message["reasoning_content"]
            call = {"id": id, "type": "function", "function": {"name": name, "arguments": _text(arguments)}}
            message.setdefault("tool_calls", []).append(call)
        reason = "length" if say.cut_off else "tool_calls" if say.calls else "stop"
        choice = {"index": 0, "message": message, "finish_reason": say.ending or reason}
        return {
            "id": f"r{turn}",
            "choices": [choice],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10},
        }

    def events(self, reply):
        [choice] = reply["choices"]
        message = choice["message"]
        deltas = [{key: p} for key in ("reasoning_content", "content") for p in _pieces(message[key] or "")]
        for index, call in enumerate(message.get("tool_calls", ())):
            first = call | {"index": index, "function": {"name": call["function"]["name"], "arguments": ""}}
            rest = [
                {"index": index, "function": {"arguments": p}} for p in _pieces(call["function"]["arguments"])
            ]
            deltas += [{"tool_calls": [piece]} for piece in (first, *rest)]
        choices = [{"index": 0, "delta": delta} for delta in deltas]
        choices.append({"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]})
        return [*({"choices": [each]} for each in choices), reply | {"choices": []}]

    def results(self):
        return [m["content"] for m in self.requests[-1]["messages"] if m["role"] == "tool"]


class ResponsesServer(ModelServer):
    format = "openai-responses"
    environment = ChatServer.environment

    def check(self, request):
        waiting, reasoning, items = [], None, request["input"]
        for item, following in zip(items, [*items[1:], {}], strict=True):
            match item.get("type"):
                case "reasoning":
                    require(item.get("encrypted_content") == f"sealed {item['id']}", "reasoning was changed")
                    require(
                        following.get("type") in ("message", "function_call"), "reasoning leads to nothing"
                    )
                    reasoning = item["id"]
                case "function_call":
                    require(reasoning == f"rs_{item['id'].split('_')[1]}", "a call lacks its reasoning item")
                    waiting.append(item["call_id"])
                case "function_call_output":
                    require(item["call_id"] in waiting, "an output answers no call")
                    waiting.remove(item["call_id"])
                case "message":
                    require(item.get("phase"), "a message has lost its phase")
        require(not waiting, "a call has no output")

    def reply(self, say, turn, request):
        output = [
            {"type": "reasoning", "id": f"rs_{turn}", "summary": [], "encrypted_content": f"sealed rs_{turn}"}
        ]
        if say.text:
            content = [{"type": "output_text", "text": say.text, "annotations": []}]
            message = {"type": "message", "id": f"msg_{turn}", "role": "assistant", "status": "completed"}
            output.append(message | {"content": content, "phase": "final_answer"})
        for number, (name, arguments) in enumerate(say.calls):
            ids = {"id": f"fc_{turn}_{number}", "call_id": f"call_{turn}_{number}"}
            output.append({"type": "function_call", "name": name, "arguments": _text(arguments)} | ids)
        reply = {"id": f"r{turn}", "output": output, "usage": {"input_tokens": 100, "output_tokens": 10}}
        if say.cut_off:
            return reply | {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        return reply | {"status": "completed"}

    def events(self, reply):
        events = []
        for index, item in enumerate(reply["output"]):
            early = {k: v for k, v in item.items() if k in ("type", "id", "name", "call_id")}
            events.append({"type": "response.output_item.added", "output_index": index, "item": early})
            for part in item.get("content", ()):
                events += [{"type": "response.output_text.delta", "delta": p} for p in _pieces(part["text"])]
            for piece in _pieces(item.get("arguments", "")):
                events.append({"type": "response.function_call_arguments.delta", "delta": piece})
            events.append({"type": "response.output_item.done", "output_index": index, "item": item})
        return [*events, {"type": f"response.{reply['status']}", "response": reply}]

    def results(self):
        return [item["output"] for item in self.requests[-1]["input"] if "output" in item]


class AnthropicServer(ModelServer):
    """Signs its thinking over the tools and system prompt, as the newer models do."""

    format = "anthropic"
    needs_thinking = True
    _is_paused = False

    @property
    def environment(self):
        return {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": "test"}

    def _signature(self, thinking, request):
        return str(hash(json.dumps([thinking, request.get("tools"), request.get("system")])))

    def check(self, request):
        require(request["messages"][-1]["role"] == "user" or self._is_paused, "no turn to answer")
        budget = request.get("thinking", {}).get("budget_tokens", 0)
        require(request["max_tokens"] > budget, "max_tokens must be greater than the thinking budget")
        waiting = []
        for message in request["messages"]:
            require(message["content"], "an empty message")
            blocks = message["content"] if isinstance(message["content"], list) else []
            answered = [block.get("tool_use_id") for block in blocks[: len(waiting)]]
            require(
                sorted(map(str, answered)) == sorted(waiting), "tool_use without tool_result straight after"
            )
            require(sum(block["type"] == "tool_result" for block in blocks) == len(waiting), "a stray result")
            waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
            is_lost = self.needs_thinking and waiting and blocks[0]["type"] != "thinking"
            require(not is_lost, "a thinking block is lost")
            require(not blocks or blocks[-1]["type"] != "thinking", "a message ends with thinking")
            for block in blocks:
                if block["type"] == "thinking":
                    is_bound = block["signature"] == self._signature(block["thinking"], request)
                    require(is_bound, "Invalid `signature` in `thinking` block")
                elif block["type"] == "tool_use":
                    require(isinstance(block["input"], dict), "input is not an object")
                    require(re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]), "a bad id")
                elif block["type"] == "text":
                    require(block["text"], "an empty text block")

    def reply(self, say, turn, request):
        self._is_paused = say.ending == "pause_turn"
        thinking = f"让我想想 step {turn}"
        content = [
            {"type": "thinking", "thinking": thinking, "signature": self._signature(thinking, request)}
        ]
        content += [{"type": "text", "text": say.text}] if say.text else []
        for number, (name, arguments) in enumerate(say.calls):
            id = f"toolu_{turn}_{number}"
            content.append({"type": "tool_use", "id": id, "name": name, "input": _Input(arguments)})
        reason = "max_tokens" if say.cut_off else "tool_use" if say.calls else "end_turn"
        usage = {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 10}
        message = {"id": f"r{turn}", "type": "message", "role": "assistant"}
        return message | {"content": content, "stop_reason": say.ending or reason, "usage": usage}

    def events(self, reply):
        start = reply | {"content": [], "stop_reason": None, "usage": reply["usage"] | {"output_tokens": 1}}
        events = [{"type": "message_start", "message": start}]
        for index, block in enumerate(reply["content"]):
            keys = [key for key in ("thinking", "signature", "text") if key in block]
            empty = block | dict.fromkeys(keys, "") | ({"input": {}} if "input" in block else {})
            deltas = [{"type": f"{key}_delta", key: piece} for key in keys for piece in _pieces(block[key])]
            if "input" in block:
                deltas = [
                    {"type": "input_json_delta", "partial_json": p} for p in _pieces(block["input"].text)
                ]
            events.append({"type": "content_block_start", "index": index, "content_block": empty})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        end = {"delta": {"stop_reason": reply["stop_reason"]}, "usage": {"output_tokens": 10}}
        return [*events, {"type": "message_delta"} | end, {"type": "message_stop"}]

    def results(self):
        blocks = [
            b for m in self.requests[-1]["messages"] if isinstance(m["content"], list) for b in m["content"]
        ]
        return [block["content"] for block in blocks if block["type"] == "tool_result"]


class GeminiServer(ModelServer):
    format = "gemini"
    SIGNATURE = b"\xfb\xff\xfe\x00 not text"

    @property
    def environment(self):
        return {"GOOGLE_GEMINI_BASE_URL": self.url, "GEMINI_API_KEY": "test"}

    def check(self, request):
        waiting = []
        for content in request["contents"]:
            require(content.get("parts"), "a content has no parts")
            answered = [part["functionResponse"] for part in content["parts"] if "functionResponse" in part]
            require([each["name"] for each in answered] == waiting, "responses do not match the calls")
            require(
                all(isinstance(each["response"], dict) for each in answered), "a response is not an object"
            )
            calls = [part for part in content["parts"] if "functionCall" in part]
            waiting = [part["functionCall"]["name"] for part in calls]
            if calls:
                signature = base64.urlsafe_b64decode(calls[0].get("thoughtSignature", ""))
                require(signature == self.SIGNATURE, "a call lacks its thought signature")
        require(not waiting, "a call has no response")

    def reply(self, say, turn, request):
        parts = [{"functionCall": {"name": name, "args": _parsed(_Input(args))}} for name, args in say.calls]
        if parts:
            parts[0]["thoughtSignature"] = base64.b64encode(self.SIGNATURE).decode()
        content = {"role": "model", "parts": [{"text": say.text}] * bool(say.text) + parts}
        reason = say.ending or ("MAX_TOKENS" if say.cut_off else "STOP")
        candidate = {"content": content, "finishReason": say.ending or reason}
        usage = {"promptTokenCount": 100, "candidatesTokenCount": 6, "thoughtsTokenCount": 4}
        return {"responseId": f"r{turn}", "candidates": [candidate], "usageMetadata": usage}

    def events(self, reply):
        [candidate] = reply["candidates"]
        parts = []
        for part in candidate["content"]["parts"]:
            parts += [{"text": piece} for piece in _pieces(part["text"])] if "text" in part else [part]
        last = candidate | {"content": {"role": "model", "parts": [{"text": ""}]}}
        chunks = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
        return [*chunks, reply | {"candidates": [last]}]

    def results(self):
        parts = [part for content in self.requests[-1]["contents"] for part in content["parts"]]
        responses = [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]
        return [response.get("output", response.get("error")) for response in responses]


SERVERS = {server.format: server for server in (ChatServer, ResponsesServer, AnthropicServer, GeminiServer)}
