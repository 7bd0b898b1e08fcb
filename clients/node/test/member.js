'use strict';
// One of the processes that the Go tests drive. It exits at the end of its input.
const [scenario, path, url] = process.argv.slice(2);

const scenarios = {
  async editor(db) {
    const files = db.collection('files');
    const results = await files.live();
    console.log('ready');
    for await (const { rows } of results) console.log('total', rows.reduce((sum, row) => sum + row.value.visits, 0));
  },
  async poller(db) {
    console.log('ready');
    await db.lead('poll', async ({ db, term, signal }) => {
      while (!signal.aborted) {
        await (await fetch(`${url}?pid=${process.pid}&term=${term}`, { signal })).text();
        await db.collection('news').incr('polls', 'n');
      }
    }, { leaseMs: 3000 }).catch((error) => { if (error.code !== 'closed') throw error; });
  },
};

require('..').open(path).then(async (db) => {
  scenarios[scenario](db);
  for await (const _ of require('node:readline').createInterface(process.stdin)) {
    for (let i = 0; i < 50; i++) db.collection('files').incr(`file${i % 10}`, 'visits');
  }
  await db.close();
});
