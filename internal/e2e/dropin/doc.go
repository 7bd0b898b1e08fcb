// Package dropin tests the driver "hostd" against go-sqlite3, for which it stands in.
package dropin
