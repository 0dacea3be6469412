// An agent for Node 18 or later. Nothing in it is anyconsole's, so plain Node runs it too.
//
//   python3 examples/todo_server.py &
//   anyconsole wrap --connect 8765 -- node examples/agent.mjs
//
// The to-do server plays the model from a script.

const url = process.argv[2] ?? "http://127.0.0.1:8765";

async function post(path, value) {
  const headers = { "Content-Type": "application/json" };
  return fetch(url + path, { method: "POST", headers, body: JSON.stringify(value) });
}

const functions = {
  list_todos: () => fetch(`${url}/todos`),
  remind: ({ text }) => post("/reminders", { text }),
};
const tools = Object.keys(functions).map((name) => ({ type: "function", function: { name } }));
const messages = [{ role: "user", content: "Remind me of whatever is overdue." }];

while (true) {
  const reply = await post("/v1/chat/completions", { model: "gpt-4o", messages, tools });
  const { message } = (await reply.json()).choices[0];
  if (!message.tool_calls) {
    console.log(message.content);
    break;
  }
  messages.push(message);
  for (const call of message.tool_calls) {
    const result = await functions[call.function.name](JSON.parse(call.function.arguments));
    messages.push({ role: "tool", tool_call_id: call.id, content: await result.text() });
  }
}
