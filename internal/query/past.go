package query

import "fmt"

// pastSQL goes before a statement on a Table with At. It hides hostd_rows behind the rows as they
// were: each as its earliest entry in hostd_history after that version has it, or else as it is.
func (t Table) pastSQL(c *compiler) string {
	if t.At == nil {
		return ""
	}
	return fmt.Sprintf(`WITH hostd_rows AS (
SELECT collection,key,version,meta,value FROM main.hostd_rows r WHERE collection=%s
 AND NOT EXISTS(SELECT 1 FROM hostd_history h WHERE h.collection=r.collection AND h.key=r.key AND h.version>%s)
UNION ALL SELECT collection,key,old_version,old_meta,old_value FROM hostd_history r INDEXED BY hostd_history_commits
 WHERE collection=%[1]s AND version>%[2]s AND old_value NOT NULL
 AND NOT EXISTS(SELECT 1 FROM hostd_history h WHERE h.collection=r.collection AND h.key=r.key AND h.version>%[2]s AND h.version<=r.version AND +h.id<r.id)
) `, c.bind(t.Collection), c.bind(*t.At))
}
