// Lays JSON out without parsing its values: JavaScript would round long numbers, and turn 900.0 into 900.

const TOKENS = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s"{}[\],:]+/g;
const DEEPEST = 12; // or the indentation would grow with the square of the text

export function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

export function indented(json) {
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, DEEPEST))}`;
  const pieces = json.match(TOKENS).map((token) => {
    if (token === "{" || token === "[") return ((depth += 1), token + line());
    if (token === "}" || token === "]") return ((depth -= 1), line() + token);
    return token === "," ? token + line() : token === ":" ? ": " : token;
  });
  return pieces.join("");
}
