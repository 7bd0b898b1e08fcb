// Package orm tests the driver "hostd" under GORM and golang-migrate. It is a
// module of its own, so that hostd's users do not inherit those.
package orm
