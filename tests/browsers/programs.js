// Starts the programs that a test talks to, and ends them with it.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

export function start(test, name, ...words) {
  const child = spawn(`${process.env.PROGRAMS}/${name}`, words);
  const ended = once(child, "exit");
  test.after(() => (child.kill("SIGKILL"), ended));
  const reader = (stream) => {
    const lines = createInterface(stream)[Symbol.asyncIterator]();
    return async (pattern = /^/) => {
      for (let line; !(line = await lines.next()).done; ) if (pattern.test(line.value)) return line.value;
      throw new Error(`${name} ended before it printed ${pattern}`);
    };
  };
  return { child, ended, printed: reader(child.stdout), said: reader(child.stderr) };
}

// `zestmq cat` on a free port, whose endpoint it gives as `url`.
export async function cat(test, type, scheme, ...words) {
  const program = start(test, "zestmq", "cat", type, "-v", "--bind", `${scheme}://127.0.0.1:0`, ...words);
  const endpoint = /wss?:\/\/127.0.0.1:[1-9]\d*/;
  return { ...program, url: (await program.said(endpoint)).match(endpoint)[0] };
}
