'use strict';
// JSON in which integers past 2^53 are bigints. They pass through the built-in
// functions as text behind a mark that no data can contain.

const mark = require('node:crypto').randomUUID();
const marked = new RegExp(`"${mark}(-?\\d+)"`, 'g');

/** @param {object} message @returns {string} */
function stringify(message) {
  try {
    return JSON.stringify(message); // several times faster, but it throws for a bigint
  } catch {
    return stringifyWithBigints(message);
  }
}

/** @param {object} message @returns {string} */
function stringifyWithBigints(message) {
  return JSON.stringify(message, (_, value) => (typeof value === 'bigint' ? mark + value : value)).replace(marked, '$1');
}

/** @param {string} text @returns {unknown} */
function parse(text) {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  let inString = false;
  const safe = text.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') inString = !inString;
    return !inString && /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${mark}${token}"` : token;
  });
  return JSON.parse(safe, (_, value) => (typeof value === 'string' && value.startsWith(mark) ? BigInt(value.slice(mark.length)) : value));
}

module.exports = { stringify, parse };
