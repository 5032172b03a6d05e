"""A scripted model for the manual's agent. It skips the check for order A-2."""

import json

from .judge_server import Reply

_PLANS = {"A-1": ["check_eligibility", "issue_refund"], "A-2": ["issue_refund"]}


def shop_model(request):
    messages = request.body["messages"]
    order = messages[0]["content"].split()[-1]
    left = _PLANS.get(order, [])[sum(message["role"] == "tool" for message in messages) :]
    message = {"role": "assistant", "content": "Hello! How can I help?"}
    if left:
        function = {"name": left[0], "arguments": json.dumps({"order": order})}
        call = {"id": f"call_{len(messages)}", "type": "function", "function": function}
        message |= {"content": None, "tool_calls": [call]}
    elif order in _PLANS:
        message["content"] = f"I have refunded order {order}."
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if left else "stop"}
    named = {"id": f"chatcmpl-{order}-{len(messages)}", "model": request.body["model"]}
    return Reply(body={**named, "object": "chat.completion", "choices": [choice]})
