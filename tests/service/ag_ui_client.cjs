// A chat, through AG-UI's own client: ask for a refund, change it, approve it, and ask again.
const { HttpAgent } = require("@ag-ui/client");

async function main(url) {
  const agent = new HttpAgent({ url, headers: { "X-User": "ann" }, threadId: "chat" });
  const seen = [];

  async function turn(text, answer) {
    if (text) agent.addMessage({ id: `m${agent.messages.length}`, role: "user", content: text });
    const resume = agent.pendingInterrupts.map((interrupt) => ({ interruptId: interrupt.id, ...answer }));
    await agent.runAgent(resume.length ? { resume } : {});
    seen.push({ status: agent.state.status, asked: agent.pendingInterrupts.map((each) => each.metadata.arguments) });
  }

  await turn("refund 50");
  await turn("No, refund 20", { status: "cancelled" });
  await turn(null, { status: "resolved", payload: { approved: true } });
  await turn(null);
  await turn("look 7");
  console.log(JSON.stringify({ seen, messages: agent.messages.map((each) => [each.role, each.content]) }));
}

main(process.argv[2]);
