package adapter

// collectionFacts is a row of hostd_collections; all zero if there is none.
type collectionFacts struct {
	schema, epoch int64
	scope         string // empty unless the collection is synced
}

// collection looks a collection up once a transaction. Whatever writes
// hostd_collections, or rolls such a write back, must clear tx.collections.
func (tx *Tx) collection(name string) (collectionFacts, error) {
	facts, known := tx.collections[name]
	if known {
		return facts, nil
	}
	r, err := tx.row(`SELECT schema, epoch, scope FROM hostd_collections WHERE name = ?`, name)
	if err != nil {
		return facts, err
	}
	if r != nil {
		facts = collectionFacts{r.int(0), r.int(1), r.text(2)}
	}
	if tx.collections == nil {
		tx.collections = map[string]collectionFacts{}
	}
	tx.collections[name] = facts
	return facts, nil
}
