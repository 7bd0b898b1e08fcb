'use strict';

class HostdError extends Error {
  /**
   * @param {import('../hostd').ErrorKind} kind
   * @param {string} message
   * @param {{code?: string, id?: string}} [details]
   */
  constructor(kind, message, { code, id } = {}) {
    super(message);
    this.name = 'HostdError';
    this.kind = kind;
    this.code = code;
    this.id = id;
  }
}

const closedError = () => new HostdError('failed', 'the database is closed', { code: 'closed' });

module.exports = { HostdError, closedError };
