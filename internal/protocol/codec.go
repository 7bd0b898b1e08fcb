package protocol

import "github.com/hostd/hostd/internal/wire"

// AppendFast implements wire.FastCodec for a first send, with a generated id and no
// guards, of ops that have just a collection, a key and a value.
func (r *Request) AppendFast(w wire.Writer) (wire.Writer, bool) {
	if r.Chosen || r.FirstSent != 0 || r.After != 0 || len(r.Fences)+len(r.Schemas)+len(r.UndoSchemas)+len(r.Epochs) > 0 {
		return nil, false
	}
	w = w.Map(8).Text("id", r.ID).Bytes("hash", r.Hash).Int("sender", r.Sender).Int("seq", r.Seq).
		Int("confirmed", r.Confirmed).Int("deadline", r.Deadline).Text("by", r.By).Key("ops").List(len(r.Ops))
	for i := range r.Ops {
		op := &r.Ops[i]
		if op.Collection == "" || op.Key == "" || len(op.Value) == 0 || len(AppendFieldNames(make([]string, 0, 8), op)) != 3 {
			return nil, false
		}
		w = w.Map(4).Text("op", string(op.Kind)).Text("c", op.Collection).Text("k", op.Key).Bytes("v", op.Value)
	}
	return w, true
}

// ReadFast implements wire.FastCodec.
func (r *Request) ReadFast(in *wire.Reader) {
	const smallestOp = 30
	in.Map(8)
	r.ID, r.Hash, r.Sender, r.Seq = in.Text("id"), in.Bytes("hash"), in.Int("sender"), in.Int("seq")
	r.Confirmed, r.Deadline, r.By = in.Int("confirmed"), in.Int("deadline"), in.Text("by")
	r.Ops = make([]Op, in.Key("ops").List(smallestOp))
	for i := range r.Ops {
		in.Map(4)
		r.Ops[i] = Op{Kind: OpKind(in.Text("op")), Collection: in.Text("c"), Key: in.Text("k"), Value: in.Bytes("v")}
	}
}

// Outcomes is a reply.
type Outcomes []Outcome

// AppendFast implements wire.FastCodec for outcomes that are all new commits.
func (all *Outcomes) AppendFast(w wire.Writer) (wire.Writer, bool) {
	w = w.List(len(*all))
	for _, o := range *all {
		if o != (Outcome{Seq: o.Seq, Version: o.Version, Results: o.Results}) {
			return nil, false
		}
		w = w.Map(3).Int("seq", o.Seq).Int("version", o.Version).Text("results", o.Results)
	}
	return w, true
}

// ReadFast implements wire.FastCodec.
func (all *Outcomes) ReadFast(in *wire.Reader) {
	const smallestOutcome = 44
	*all = make(Outcomes, in.List(smallestOutcome))
	for i := range *all {
		in.Map(3)
		(*all)[i] = Outcome{Seq: in.Int("seq"), Version: in.Int("version"), Results: in.Text("results")}
	}
}
