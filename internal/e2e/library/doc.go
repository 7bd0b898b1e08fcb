// Package library tests package hostd as programs use it: on real files, in
// every mode, and with processes that are killed and frozen.
package library
