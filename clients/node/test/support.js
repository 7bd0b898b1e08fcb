'use strict';
const fs = require('node:fs');
const { tmpdir } = require('node:os');
const { join } = require('node:path');
const { test } = require('node:test');
const { open, HostdError } = require('..');

// group gives a test a fresh database, and a function that opens a member of it, or of another file.
function group(name, body) {
  test(name, { timeout: 60_000 }, async () => {
    const dir = fs.mkdtempSync(join(tmpdir(), 'hostd-'));
    const opened = [];
    try {
      await body(async (file = 'test.db') => opened[opened.push(await open(join(dir, file))) - 1], dir);
    } finally {
      await Promise.all(opened.map((db) => db.close()));
      fs.rmSync(dir, { recursive: true });
    }
  });
}

async function childOf(db) {
  const { member, members } = await db.status();
  return members.find(({ id }) => id === member).pid;
}
const next = async (stream) => (await stream.next()).value;
const failure = (kind, code) => (error) => error instanceof HostdError && error.kind === kind && error.code === code;
async function until(stream, wanted) {
  for (;;) {
    const item = await next(stream);
    if (wanted(item)) return item;
  }
}

module.exports = { group, childOf, next, failure, until };
