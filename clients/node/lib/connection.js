'use strict';
// Calls and subscriptions that outlive the `hostd rpc` child which serves them.

const { spawn } = require('node:child_process');
const { HostdError, closedError } = require('./error');
const json = require('./json');

/**
 * @typedef {import('../hostd').ErrorKind} ErrorKind
 * @typedef {{message: string, data: {kind: ErrorKind, code?: string, id?: string}}} WireError
 * @typedef {{id?: number, result?: unknown, error?: WireError, method?: string, params?: {subscription: number, error: WireError}}} WireMessage
 *
 * @typedef {object} Call
 * @property {string} line
 * @property {number} tries how many children it was sent to
 * @property {boolean} repeat whether another child may be given it
 * @property {string} [commit] the id, if it is a commit
 * @property {(result: unknown) => void} resolve
 * @property {(error: HostdError) => void} reject
 */

/**
 * @template R, N
 * @typedef {object} Subscriber
 * @property {string} method
 * @property {() => object} params asked for again at each new start
 * @property {(result: R) => void} opened
 * @property {(method: string, params: N) => void} notified
 * @property {(error: HostdError) => void} failed ends the subscription
 * @property {() => void} [interrupted] the child has died; it subscribes again unless it cancels
 * @property {boolean} [takesLeave] closing unsubscribes it, as the end of the input would count as a death
 */

/** @typedef {{cancel: () => Promise<void>, id: () => number | undefined}} Subscription */

const maxLine = 80 * 2 ** 20;
const maxTries = 8;
const closeWaitMs = 5000;
/** @type {Record<number, ErrorKind>} */
const kindOfExit = { 2: 'invalid', 3: 'not_found', 4: 'conflict', 5: 'timeout' };

/** @param {WireError} error */
const fromWire = (error) => new HostdError(error.data.kind, error.message, error.data);

/** @param {Call} call @param {string} why */
function unknownOutcome({ commit }, why) {
  const remedy = commit ? `; send the same ops again with id ${commit} to settle it` : '';
  return new HostdError('unknown_outcome', `outcome unknown: ${why}${remedy}`, { id: commit });
}

class Connection {
  #command;
  #args;
  #lastId = 0;
  /** @type {Map<number, Call>} in the order of sending */
  #calls = new Map();
  /** @type {Map<number, {notified: (method: string, params: unknown) => void, failed: (error: HostdError) => void, reopen: () => void, takesLeave?: boolean}>} */
  #subscriptions = new Map();
  /** @type {import('node:child_process').ChildProcessWithoutNullStreams | undefined} */
  #child;
  /** @type {NodeJS.Timeout | undefined} */
  #restart;
  /** @type {Promise<void> | undefined} */
  #closed;
  #finishClosing = () => {};

  /** @param {string} command @param {string[]} args */
  constructor(command, args) {
    this.#command = command;
    this.#args = args;
  }

  /**
   * @template R
   * @param {string} method
   * @param {object} params
   * @param {{repeat?: boolean, commit?: string}} [options]
   * @returns {Promise<R>}
   */
  request(method, params, { repeat = false, commit } = {}) {
    return new Promise((resolve, reject) => {
      this.#send(method, params, { repeat, commit, reject, resolve: (result) => resolve(/** @type {R} */ (result)) });
    });
  }

  /**
   * @template R, N
   * @param {Subscriber<R, N>} subscriber
   * @returns {Subscription}
   */
  subscribe(subscriber) {
    /** @type {number | undefined} */
    let id;
    let ended = false;
    /** @param {HostdError} error */
    const failed = (error) => {
      if (!ended) subscriber.failed(error);
      ended = true;
    };
    const cancel = async () => {
      const subscription = id;
      [ended, id] = [true, undefined];
      if (subscription === undefined || !this.#subscriptions.delete(subscription)) return;
      await this.request('unsubscribe', { subscription }).catch(() => {}); // it has ended either way
    };
    /** @param {unknown} result */
    const resolve = (result) => {
      const { subscription, ...rest } = /** @type {{subscription: number}} */ (result);
      this.#subscriptions.set((id = subscription), {
        notified: (method, params) => subscriber.notified(method, /** @type {N} */ (params)),
        failed,
        takesLeave: subscriber.takesLeave,
        reopen() {
          id = undefined;
          subscriber.interrupted?.();
          if (!ended) open();
        },
      });
      if (this.#closed) failed(closedError());
      if (ended) cancel();
      else subscriber.opened(/** @type {R} */ (rest));
    };
    const open = () => this.#send(subscriber.method, subscriber.params(), { repeat: true, resolve, reject: failed });
    open();
    return { cancel, id: () => id };
  }

  /** @returns {Promise<void>} */
  close() {
    if (this.#closed) return this.#closed;
    for (const [subscription, { takesLeave }] of this.#subscriptions) {
      if (takesLeave) this.request('unsubscribe', { subscription }).catch(() => {}); // it ends either way
    }
    this.#closed = new Promise((resolve) => (this.#finishClosing = resolve));
    for (const { failed } of [...this.#subscriptions.values()]) failed(closedError());
    this.#subscriptions.clear();
    if (this.#child) this.#endInput(this.#child);
    else if (!this.#restart) this.#finishClosing();
    return this.#closed;
  }

  /** @param {string} method @param {object} params @param {Omit<Call, 'line' | 'tries'>} handling */
  #send(method, params, handling) {
    const id = ++this.#lastId;
    let line;
    try {
      line = json.stringify({ jsonrpc: '2.0', id, method, params }) + '\n';
      if (Buffer.byteLength(line) > maxLine) throw new RangeError('it is past the limit of 80 MiB');
    } catch (error) {
      return queueMicrotask(() => handling.reject(new HostdError('invalid', `the call cannot be sent: ${error}`)));
    }
    if (this.#closed) return queueMicrotask(() => handling.reject(closedError()));
    const call = { ...handling, line, tries: 0 };
    this.#calls.set(id, call);
    if (this.#child) this.#write(call);
    else if (!this.#restart) this.#start();
    this.#keepAlive();
  }

  /** @param {Call} call */
  #write(call) {
    call.tries++;
    this.#child?.stdin.write(call.line);
  }

  #start() {
    this.#restart = undefined;
    if (this.#calls.size === 0) return this.#finishClosing();
    const child = (this.#child = spawn(this.#command, this.#args));
    let [partial, said, answered] = ['', '', false];
    /** @type {HostdError | undefined} */
    let refusal;
    child.on('error', (/** @type {NodeJS.ErrnoException} */ error) => {
      const install = 'install it with `go install -tags sqlite_fts5,sqlite_math_functions github.com/hostd/hostd/cmd/hostd@latest`, or give its path as the command option';
      refusal = new HostdError('failed', `cannot run ${this.#command} (${error.code}): ${install}`, { code: 'not_installed' });
    });
    child.stdin.on('error', () => {}); // the child's end is dealt with on close
    child.stderr.setEncoding('utf8').on('data', (/** @type {string} */ text) => (said = (said + text).slice(-2000)));
    child.stdout.setEncoding('utf8').on('data', (/** @type {string} */ text) => {
      const lines = text.split('\n');
      lines[0] = partial + lines[0];
      partial = lines.pop() ?? '';
      for (const line of lines) this.#receive(/** @type {WireMessage} */ (json.parse(line)));
      answered = true;
      this.#keepAlive();
    });
    child.on('close', (code, signal) => {
      if (code && code < 6 && !answered && said.startsWith('hostd: ')) refusal = new HostdError(kindOfExit[code] ?? 'failed', said.slice(7).trim());
      this.#exited(refusal, `hostd ended with ${signal ?? `exit code ${code}`} ${said}`.trim());
    });
    for (const call of this.#calls.values()) this.#write(call);
    if (this.#closed) this.#endInput(child);
  }

  /** @param {import('node:child_process').ChildProcessWithoutNullStreams} child */
  #endInput(child) {
    this.#keepAlive();
    child.stdin.end();
    const impatience = setTimeout(() => {
      for (const call of this.#calls.values()) call.tries = maxTries;
      child.kill('SIGKILL');
    }, closeWaitMs);
    child.on('close', () => clearTimeout(impatience));
  }

  /** @param {WireMessage} message */
  #receive({ id, result, error, method, params }) {
    if (method && params) {
      const { subscription, ...rest } = params;
      const subscriber = this.#subscriptions.get(subscription);
      if (method !== 'error') return subscriber?.notified(method, rest);
      this.#subscriptions.delete(subscription);
      return subscriber?.failed(fromWire(params.error));
    }
    const call = id && this.#calls.get(id);
    if (!call) return;
    this.#calls.delete(id);
    if (!error) return call.resolve(result);
    // This child wrote nothing, but an earlier one may have.
    const unsure = call.commit && call.tries > 1 && ['timeout', 'failed'].includes(error.data.kind);
    call.reject(unsure ? unknownOutcome(call, error.message) : fromWire(error));
  }

  /** @param {HostdError | undefined} refusal why the child never began to serve @param {string} why */
  #exited(refusal, why) {
    this.#child = undefined;
    let tries = 0;
    for (const [id, call] of this.#calls) {
      if (!refusal && call.repeat && call.tries < maxTries) {
        tries = Math.max(tries, call.tries);
        continue;
      }
      this.#calls.delete(id);
      const unsure = refusal ? call.commit && call.tries > 1 : call.commit || !call.repeat;
      call.reject(unsure ? unknownOutcome(call, refusal?.message ?? why) : (refusal ?? new HostdError('failed', why)));
    }
    this.#restart = setTimeout(() => this.#start(), this.#closed ? 0 : 10 * 2 ** tries);
    const interrupted = [...this.#subscriptions.values()];
    this.#subscriptions.clear();
    for (const { reopen } of interrupted) reopen();
  }

  /** An idle connection lets the program exit, and the child then meets the end of its input. */
  #keepAlive() {
    if (!this.#child) return;
    const busy = this.#calls.size + this.#subscriptions.size > 0 || this.#closed;
    const { stdin, stdout, stderr } = this.#child;
    for (const handle of [this.#child, ...[stdin, stdout, stderr].map((pipe) => /** @type {import('node:net').Socket} */ (pipe))]) {
      if (busy) handle.ref();
      else handle.unref();
    }
  }
}

module.exports = { Connection };
