package worker

import (
	"slices"
	"time"
)

// batchRows is how many flows fill a batch. The partitions share
// worker.max_rows, so that taking over more of them takes no more memory. At least
// one share is left over for a spare batch.
func (w *worker) batchRows() int {
	conf := &w.env.Live.Current().Worker
	return min(conf.BatchRows, max(conf.MaxRows/(w.partitions()+1), 1))
}

// maxSpares is how many more batches than partitions fit in worker.max_rows.
func (w *worker) maxSpares() int {
	return w.env.Live.Current().Worker.MaxRows/w.batchRows() - w.partitions()
}

// borrowSpare returns an empty batch, for a partition to fill while its last is
// inserted. It returns nil if all are in use.
func (w *worker) borrowSpare() *rowBatch {
	limit := w.maxSpares()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.borrowed >= limit {
		return nil
	}
	w.borrowed++
	if len(w.spares) == 0 {
		return &rowBatch{Flows: w.store.NewBatch()}
	}
	spare := w.spares[0]
	w.spares = slices.Delete(w.spares, 0, 1)
	return spare
}

// returnSpare takes an empty batch for a borrowed one.
func (w *worker) returnSpare(b *rowBatch) {
	limit := w.maxSpares()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.borrowed--
	w.spares = append(w.spares, b)
	w.spares = slices.Delete(w.spares, 0, len(w.spares)-min(len(w.spares), max(limit-w.borrowed, 0)))
}

// batchInterval keeps a worker near four inserts an interval, however many
// partitions it owns, since each insert makes a part in every table.
func (w *worker) batchInterval() time.Duration {
	const longest = 8 * time.Second // so that a flow is visible within ten
	interval := w.env.Live.Current().Worker.BatchInterval
	return max(interval, min(interval*time.Duration(w.partitions())/4, longest))
}

// partitions counts the owned partitions. It is at least 1 when one of them calls it.
func (w *worker) partitions() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.owned)
}
