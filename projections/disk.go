package projections

import (
	"context"

	"github.com/hooklog/hooklog/projections/store"
)

// IsEmpty reports whether nothing has been applied since the partition was created or reset.
func (p *Partition) IsEmpty() bool { return len(p.State().Positions) == 0 }

// ReclaimDisk removes what Reset has deleted from the files.
func (p *Partition) ReclaimDisk(ctx context.Context) error {
	return p.tables.Compact(ctx, store.Range{Lower: p.tables.Key(1), Upper: p.tables.Key(0xff)})
}
