// Compiled, never run: the published types accept what they should, and no more.
import { HostdError, open } from '../hostd';
import * as library from '../lib';

export const implemented: typeof import('../hostd') = library;

export async function usage(): Promise<number> {
  const db = await open('state.db');
  const files = db.collection<{ visits: number }>('files');
  // @ts-expect-error visits is a number
  await files.put('a', { visits: 'many' });
  // @ts-expect-error a put needs a value
  await db.commit([{ op: 'put', collection: 'files', key: 'a' }]);
  const [claimed] = await files.updateQuery({ where: 'visits = 0', limit: 1 }, { visits: 1 }, { unset: ['old'] });
  const groups = await files.query<{ n: number }>({ select: 'count() as n' });
  await files.put(await files.add(claimed.value), { visits: groups.rows[0].value.n }, { ttlMs: 1000, ifExists: true });
  // @ts-expect-error only a document can expire
  await files.delete('a', { ttlMs: 1 });
  await db.queue<{ to: string }>('mail').work((job) => ({ ops: [{ op: 'enqueue', queue: 'log', value: job.value.to, delayMs: 5 }] }), { drain: true });
  // @ts-expect-error the value must fit the queue
  await db.queue<{ to: string }>('mail').add({ to: 1 });
  for await (const { version, old } of files.history({ key: 'a' })) {
    if (old?.visits === (await files.at(version).get('a'))?.value.visits) await db.undo((await db.undo(version, { partial: true })).version);
  }
  // @ts-expect-error the past cannot be written
  await files.at(1).delete('a');
  const sync = await db.sync({ collections: ['files'], outbox: { count: 10 }, onError: (error) => error.code });
  await db.retry({ ids: (await db.outbox({ blocked: true })).map((entry) => entry.id), force: true });
  // @ts-expect-error transactions are chosen in one way
  await db.discard({ ids: ['a'], blocked: true });
  // @ts-expect-error on-demand collections need a sync that lasts
  await db.syncOnce({ onDemand: ['products'] });
  await sync.close();
  for await (const commit of await db.watch()) {
    if (!commit.reset) return commit.changes.length;
  }
  try {
    return await db.lead('poll', async ({ db }) => (await db.collection('news').incr('a', 'n')).version);
  } catch (error) {
    if (error instanceof HostdError && error.kind === 'conflict') return (await files.get('a'))?.value.visits ?? 0;
    throw error;
  }
}
