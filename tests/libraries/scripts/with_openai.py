import asyncio
import sys

from openai import AsyncOpenAI, OpenAI

settings = {"base_url": f"{sys.argv[1]}/v1", "api_key": "k3y"}
client = OpenAI(**settings)
ask = {"model": "gpt-4o", "messages": [{"role": "user", "content": "é?"}]}

print(client.chat.completions.create(**ask).choices[0].message.content)
chunks = client.chat.completions.create(**ask, stream=True)
print([chunk.choices[0].delta.content for chunk in chunks if chunk.choices])
print(client.responses.create(model="gpt-4o", input="é?").output_text)
print([event.type for event in client.responses.create(model="gpt-4o", input="é?", stream=True)])
print(client.files.create(file=("a.bin", b"\xff\0"), purpose="batch").id)


async def main():
    async with AsyncOpenAI(**settings) as client:
        replies = await asyncio.gather(*(client.chat.completions.create(**ask) for _ in range(2)))
    print([reply.usage.total_tokens for reply in replies])


asyncio.run(main())
