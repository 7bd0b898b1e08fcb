// go-sqlite3 compiles SQLite, and has no header that others can include.

int sqlite3_file_control(void *db, const char *name, int op, void *argument);

// The ops of sqlite3_file_control.
enum { file_pointer = 7, journal_pointer = 28, data_version = 35 };

// These are sqlite3_file, and version 3 of sqlite3_io_methods.
typedef struct file file;

typedef struct {
	int version;
	int (*close)(file *);
	int (*read)(file *, void *data, int size, long long offset);
	int (*write)(file *, const void *data, int size, long long offset);
	int (*truncate)(file *, long long size);
	int (*sync)(file *, int flags);
	int (*size)(file *, long long *size);
	void (*locks_and_controls[6])(void);
	int (*shm_map)(file *, int region, int size, int extend, void volatile **mapped);
	int (*shm_lock)(file *, int first, int count, int flags);
	void (*rest[4])(void);
} file_methods;

struct file {
	const file_methods *methods;
};
