package orm

import (
	"database/sql"
	"errors"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/hostd/hostd"
)

type Author struct {
	gorm.Model
	Name  string `gorm:"uniqueIndex"`
	Born  time.Time
	Sales int
	Books []Book `gorm:"constraint:OnDelete:CASCADE"`
}

type Book struct {
	ID, AuthorID uint
	Title        string
}

func openGORM(t *testing.T, driver, path string) (*gorm.DB, *sql.DB) {
	db, err := gorm.Open(sqlite.New(sqlite.Config{DriverName: driver, DSN: path}), &gorm.Config{TranslateError: true, Logger: logger.Discard})
	check(t, err)
	pool, err := db.DB()
	check(t, err)
	t.Cleanup(func() { check(t, pool.Close()) })
	check(t, db.AutoMigrate(&Author{}, &Book{}))
	return db, pool
}

func TestGORMStoresMigratesAndTranslatesErrors(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver, path string) {
		db, pool := openGORM(t, driver, path)
		born := time.Date(1900, 2, 3, 4, 5, 6, 7, time.UTC)
		check(t, db.Create(&Author{Name: "a", Born: born, Books: []Book{{Title: "one"}, {Title: "two"}}}).Error)
		if err := db.Create(&Author{Name: "a"}).Error; !errors.Is(err, gorm.ErrDuplicatedKey) {
			t.Errorf("a second of the name gave %v", err)
		}
		upsert := clause.OnConflict{Columns: []clause.Column{{Name: "name"}}, DoUpdates: clause.AssignmentColumns([]string{"sales"})}
		check(t, db.Clauses(upsert).Create(&Author{Name: "a", Sales: 5}).Error)
		check(t, db.Transaction(func(tx *gorm.DB) error {
			_ = tx.Transaction(func(inner *gorm.DB) error { // a savepoint, which is rolled back
				return errors.Join(inner.Create(&Author{Name: "undone"}).Error, errors.ErrUnsupported)
			})
			return tx.Create(&Author{Name: "b"}).Error
		}))
		check(t, db.Migrator().AlterColumn(&Author{}, "Sales")) // which rebuilds the table

		var authors []Author
		check(t, db.Preload("Books").Order("id").Find(&authors).Error)
		if len(authors) != 2 || len(authors[0].Books) != 2 || !authors[0].Born.Equal(born) || authors[0].Sales != 5 || authors[1].Name != "b" {
			t.Errorf("the authors are %+v", authors)
		}
		tables, err := db.Migrator().GetTables()
		check(t, err)
		for _, table := range slices.DeleteFunc(tables, func(name string) bool { return name == "sqlite_sequence" }) {
			check(t, db.Migrator().DropTable(table))
		}
		check(t, db.AutoMigrate(&Author{}, &Book{}))
		wantCount(t, pool, "books", 0)
	})
}

func TestGORMTransactionsOfSeveralMembersAllCommitAndAreWatched(t *testing.T) {
	const members, each = 4, 20
	path := filepath.Join(t.TempDir(), "app.db")
	first, pool := openGORM(t, "hostd", path)
	check(t, first.Create(&Author{Name: "a"}).Error)
	member, err := hostd.From(pool)
	check(t, err)
	before, err := member.Version(t.Context())
	check(t, err)

	var writers errgroup.Group
	for range members {
		db, _ := openGORM(t, "hostd", path)
		for range each {
			writers.Go(func() error {
				return db.Transaction(func(tx *gorm.DB) error {
					var a Author
					if err := tx.First(&a).Error; err != nil {
						return err
					}
					return tx.Model(&a).Update("sales", a.Sales+1).Error
				})
			})
		}
	}
	check(t, writers.Wait())
	wantCount(t, pool, "authors WHERE sales = 80", 1)
	updates := 0
	for commit, err := range member.Watch(t.Context(), hostd.Since(before)) {
		check(t, err)
		if slices.Equal(commit.Changes[0].Tables, []string{"authors"}) {
			updates++
		}
		if updates == members*each {
			break
		}
	}
}
