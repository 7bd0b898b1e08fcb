'use strict';
// Measures the Node client beside Turso, each as real processes and in turn, and
// prints rows of a Markdown table. scripts/bench-node runs it.
//   node bench.js DIRECTORY PROCESSES TARGET LABEL

const { fork } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const path = require('node:path');

const [runs, warmUpMs, lengthMs] = [Number(process.env.RUNS ?? 5), 1000, 1500];
const text = 'x'.repeat(161);

/** @typedef {{insert: (key: string) => Promise<unknown>, close: () => Promise<void>}} Store */

/** @type {Record<string, (file: string) => Promise<Store>>} */
const stores = {
  async hostd(file) {
    const db = await require('../../../clients/node').open(file);
    const docs = db.collection('docs');
    return { insert: (key) => docs.insert(key, { stamp: Date.now(), text }), close: () => db.close() };
  },
  async turso(file) {
    const { connect } = require('@tursodatabase/database');
    const db = await connect(file, { experimental: ['multiprocess_wal'], timeout: 60_000 });
    await db.exec('PRAGMA synchronous = FULL; CREATE TABLE IF NOT EXISTS docs(key TEXT PRIMARY KEY, value TEXT)');
    const insert = await db.prepare('INSERT INTO docs VALUES(?, ?)');
    return { insert: (key) => insert.run(key, JSON.stringify({ stamp: Date.now(), text })), close: () => db.close() };
  },
};

/**
 * Inserts one row at a time, and reports how many it did from the start on.
 * @param {string} name
 * @param {string} file
 */
async function work(name, file) {
  const store = await stores[name](file);
  process.send?.(0);
  const [start] = await once(process, 'message');
  let count = 0;
  for (let n = 1e9; Date.now() < start + lengthMs; n++) {
    await store.insert(`${process.pid}-${n}`);
    const now = Date.now();
    if (now >= start && now < start + lengthMs) count++;
  }
  process.send?.(count);
  await once(process, 'disconnect');
  await store.close();
}

/**
 * @param {string} name
 * @param {string} directory
 * @param {number} processes
 * @returns {Promise<number>} inserts a second
 */
async function run(name, directory, processes) {
  const own = fs.mkdtempSync(path.join(directory, name));
  const workers = [];
  while (workers.length < processes) {
    const worker = fork(__filename, [name, path.join(own, 'new.db')]);
    worker.on('exit', (code) => code && process.exit(1)); // a figure from a run with errors would mean nothing
    await once(worker, 'message');
    workers.push(worker);
  }
  const start = Date.now() + warmUpMs;
  const counts = await Promise.all(workers.map((worker) => (worker.send(start), once(worker, 'message'))));
  for (const worker of workers.reverse()) {
    worker.disconnect();
    await once(worker, 'exit');
  }
  fs.rmSync(own, { recursive: true });
  return (1000 * counts.reduce((sum, [count]) => sum + count, 0)) / lengthMs;
}

/** @param {number[]} values */
const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];

/**
 * @param {string} directory
 * @param {string} processes
 * @param {string} target
 * @param {string} label
 */
async function compare(directory, processes, target, label) {
  /** @type {Record<string, number[]>} */
  const rates = { turso: [], hostd: [] };
  for (let i = 0; i < runs; i++) {
    for (const name of Object.keys(rates)) rates[name].push(await run(name, directory, Number(processes)));
  }
  const [theirs, ours] = [median(rates.turso), median(rates.hostd)];
  const met = ours / theirs >= Number(target) ? 'yes' : '**no**';
  console.log(`| ${label} | ${theirs.toFixed(0)}/s | ${ours.toFixed(0)}/s | ${(ours / theirs).toFixed(2)} | ≥ ${target} | ${met} |`);
}

const [first, second, third, fourth] = process.argv.slice(2);
if (process.send) work(first, second);
else compare(first, second, third, fourth);
