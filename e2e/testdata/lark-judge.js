// Usage: node lark-judge.js TOOLS JOURNAL
// Checks each request in the Feishu fake's journal against lark-mcp's zod schemas,
// and prints each distinct finding as "ROUTE: PROBLEM".
const fs = require('fs');
const [toolsPath, journal] = process.argv.slice(2);

const variables = (tool) => tool.path.split('/:').length;
const endpoints = require(toolsPath).AllTools.filter((tool) => tool.path)
  .sort((a, b) => variables(a) - variables(b)) // a fixed segment beats a variable one
  .map((tool) => ({ ...tool, pattern: new RegExp('^' + tool.path.replace(/:(\w+)/g, '(?<$1>[^/]+)') + '$') }));

const required = (schema) => (schema?.constructor.name === 'ZodOptional' ? required(schema.unwrap()) : schema);

// A query is all text, so its values are read as the types that the schema names.
function typedQuery(query, schema) {
  const typed = {};
  for (const [key, values] of Object.entries(query)) {
    const type = required(required(schema)?.shape[key])?.constructor.name;
    const isLiteral = ['ZodNumber', 'ZodBoolean'].includes(type) && /^(-?\d+|true|false)$/.test(values[0]);
    typed[key] = type === 'ZodArray' || values.length > 1 ? values : isLiteral ? JSON.parse(values[0]) : values[0];
  }
  return typed;
}

// zod drops unknown keys without a word, so they are found by comparing what it returns.
function* dropped(given, parsed, at) {
  if (typeof given !== 'object' || given === null) return;
  for (const key of Object.keys(given)) {
    if (key in parsed) yield* dropped(given[key], parsed[key], `${at}.${key}`);
    else yield `${at}.${key} is unknown`;
  }
}

function* check(part, schema, given) {
  if (!schema) return yield* dropped(given, {}, part);
  const result = required(schema).safeParse(given);
  if (result.success) return yield* dropped(given, result.data, part);
  for (const issue of result.error.issues) yield `${[part, ...issue.path].join('.')} is wrong (${issue.code})`;
}

function* problems(request) {
  const endpoint = endpoints.find((e) => e.httpMethod === request.method && e.pattern.test(request.path));
  if (!endpoint) return yield 'no schema';
  const token = request.asUser ? 'user' : 'tenant';
  if (endpoint.accessTokens && !endpoint.accessTokens.includes(token)) yield `takes no ${token} token`;
  yield* check('path', endpoint.schema.path, { ...endpoint.pattern.exec(request.path).groups });
  yield* check('query', endpoint.schema.params, typedQuery(request.query, endpoint.schema.params));
  yield* check('body', endpoint.schema.data, JSON.parse(request.body || '{}'));
}

const findings = new Set();
for (const line of fs.readFileSync(journal, 'utf8').trim().split('\n')) {
  const request = JSON.parse(line);
  for (const problem of problems(request)) {
    findings.add(`${request.route.replace('/open-apis/', '')}: ${problem.replace(/\.\d+\b/g, '[]')}`);
  }
}
for (const finding of [...findings].sort()) console.log(finding);
