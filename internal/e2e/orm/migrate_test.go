package orm

import (
	"database/sql"
	"testing"
	"testing/fstest"

	"github.com/golang-migrate/migrate/v4"
	"github.com/golang-migrate/migrate/v4/database"
	"github.com/golang-migrate/migrate/v4/database/sqlite3"
	suite "github.com/golang-migrate/migrate/v4/database/testing"
	"github.com/golang-migrate/migrate/v4/source/iofs"
)

var migrations = fstest.MapFS{
	"1_tables.up.sql": {Data: []byte(`
		CREATE TABLE lists(id INTEGER PRIMARY KEY, name);
		CREATE TABLE items(list REFERENCES lists ON DELETE CASCADE);
		INSERT INTO lists VALUES(1, 'shop'); INSERT INTO items VALUES(1), (1);`)},
	"2_rebuild.up.sql": {Data: []byte(`
		PRAGMA foreign_keys = OFF;
		CREATE TABLE new_lists(id INTEGER PRIMARY KEY, name TEXT NOT NULL);
		INSERT INTO new_lists SELECT * FROM lists;
		DROP TABLE lists;
		ALTER TABLE new_lists RENAME TO lists;`)},
	"3_broken.up.sql": {Data: []byte(`DELETE FROM items; INSERT INTO lists VALUES(2, NULL);`)},
}

func openMigrator(t *testing.T, driver, path string) (*sql.DB, database.Driver) {
	pool, err := sql.Open(driver, path)
	check(t, err)
	t.Cleanup(func() { check(t, pool.Close()) })
	target, err := sqlite3.WithInstance(pool, &sqlite3.Config{})
	check(t, err)
	return pool, target
}

func TestGolangMigratesOwnSuitePasses(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver, path string) {
		_, target := openMigrator(t, driver, path)
		suite.Test(t, target, []byte(`CREATE TABLE t(n)`))
	})
}

func TestGolangMigrateRebuildsFailsAndDrops(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver, path string) {
		pool, target := openMigrator(t, driver, path)
		source, err := iofs.New(migrations, ".")
		check(t, err)
		m, err := migrate.NewWithInstance("iofs", source, "sqlite3", target)
		check(t, err)
		if err := m.Up(); err == nil {
			t.Fatal("the broken migration succeeded")
		}
		wantCount(t, pool, "items", 2)
		wantCount(t, pool, "schema_migrations WHERE version = 3 AND dirty", 1)

		check(t, m.Drop())
		wantCount(t, pool, "sqlite_schema WHERE tbl_name NOT GLOB 'hostd_*'", 0)
		_, err = pool.ExecContext(t.Context(), `CREATE TABLE again(n)`)
		check(t, err)
	})
}
