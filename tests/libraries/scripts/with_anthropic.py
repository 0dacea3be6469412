import sys

from anthropic import Anthropic

client = Anthropic(base_url=sys.argv[1], api_key="k3y")
ask = {"model": "claude-sonnet-4-5", "messages": [{"role": "user", "content": "é?"}]}
tools = [{"name": "remind", "input_schema": {"type": "object"}}]

print(client.messages.count_tokens(**ask).input_tokens)
print(client.messages.create(**ask, max_tokens=99).content[0].text)
with client.messages.stream(**ask, max_tokens=99, tools=tools) as stream:
    print(stream.get_final_message().content[-1].input)
print(client.messages.batches.cancel("b1").id)
