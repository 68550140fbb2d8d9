package worker

import "time"

// batchRows is how many flows fill a batch. The partitions share
// worker.max_rows, so that taking over more of them takes no more memory.
func (w *worker) batchRows() int {
	conf := &w.env.Live.Current().Worker
	return min(conf.BatchRows, max(conf.MaxRows/w.partitions(), 1))
}

// batchInterval keeps a worker near four inserts an interval, however many
// partitions it owns, since each insert makes a part in every table.
func (w *worker) batchInterval() time.Duration {
	return w.env.Live.Current().Worker.BatchInterval * time.Duration(min(max(w.partitions(), 4), 40)) / 4
}

// partitions is at least 1 for a partition that asks.
func (w *worker) partitions() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.owned)
}
