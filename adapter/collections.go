package adapter

// CollectionInfo is what the file says of a collection; all zero if nothing.
type CollectionInfo struct {
	Schema, Epoch int64
	Scope         string // empty unless the collection is synced
}

// Collection looks a collection up once a transaction. Whatever writes
// hostd_collections, or rolls such a write back, must clear tx.collections.
func (tx *Tx) Collection(name string) (CollectionInfo, error) {
	info, known := tx.collections[name]
	if known {
		return info, nil
	}
	r, err := tx.QueryRow(`SELECT schema, epoch, scope FROM hostd_collections WHERE name = ?`, name)
	if err != nil {
		return info, err
	}
	if r != nil {
		info = CollectionInfo{r.Int(0), r.Int(1), r.Text(2)}
	}
	if tx.collections == nil {
		tx.collections = map[string]CollectionInfo{}
	}
	tx.collections[name] = info
	return info, nil
}

// HasScopes is false if no collection is synced, which spares a look at each.
func (tx *Tx) HasScopes() bool { return tx.hasScopes }

// SetScope records the scope that a collection is bound to, or with "" that it is local.
func (tx *Tx) SetScope(collection, scope string) error {
	clear(tx.collections)
	tx.hasScopes = tx.hasScopes || scope != ""
	return tx.Do(`INSERT INTO hostd_collections(name, scope) VALUES(?1, ?2) ON CONFLICT DO UPDATE SET scope = ?2`, collection, orNull(scope))
}
