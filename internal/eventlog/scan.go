package eventlog

import "context"

// Scan shows visit a stream's records from an offset, or from its start if that
// is later, up to its present end. It returns the offset of the record at which
// visit said to stop, or else that end.
func Scan(ctx context.Context, log Log, s Stream, from int64, visit func(*Record) (more bool)) (int64, error) {
	starts, err := log.Starts(ctx, []Stream{s})
	if err != nil {
		return 0, err
	}
	ends, err := log.Ends(ctx, []Stream{s})
	if from = max(from, starts[s]); err != nil || from >= ends[s] {
		return ends[s], err
	}
	reader, err := log.Read(Positions{s: from})
	if err != nil {
		return 0, err
	}
	defer reader.Close()
	for from < ends[s] {
		batch, err := reader.Poll(ctx)
		if err != nil {
			return 0, err
		}
		for i := range batch.Records {
			if r := &batch.Records[i]; !visit(r) {
				return r.Offset, nil
			}
		}
		from = batch.Next[s]
	}
	return from, nil
}
