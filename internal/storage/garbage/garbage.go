// Package garbage deletes what a store no longer needs, and no cell's writer would.
//
// It takes no lease, and any number may run at once. That is safe because what it
// judges by only moves one way: a cell that has left the layout never returns, and
// a table that a cell's checkpoint has let go of is in none of its later ones, nor its children's.
package garbage

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/placement"
	"github.com/picketdb/picket/internal/storage/tables"
	"github.com/picketdb/picket/internal/storage/wal"
)

const (
	// markTries bounds how often a collection starts over because the writers moved on under it.
	markTries       = 4
	parallelDeletes = 16
	// scratchLife is how long a drill that was killed keeps its objects.
	scratchLife = 24 * time.Hour
)

// Freed is what has been deleted.
type Freed struct {
	Objects int   `json:"objects"`
	Bytes   int64 `json:"bytes"`
	// Inherited has the folders of cells that are gone, and that have tables which others still need, and may let go of.
	Inherited []string `json:"-"`
}

// Collect deletes the data of cells that have been split, a copy's earlier moments, the uploads of writers that died, their node leases, and old drills.
func Collect(ctx context.Context, c bucket.Client) (Freed, error) {
	// The listing comes first, so that it has nothing of a cell that is later than the layout.
	entries, err := c.ListAll(ctx, catalog.CellPrefix)
	if err != nil {
		return Freed{}, err
	}
	live, err := markSteadily(ctx, c)
	if err != nil {
		return Freed{}, err
	}
	now, err := c.Now(ctx)
	if err != nil {
		return Freed{}, err
	}
	scratch, scratchErr := c.ListAll(ctx, catalog.ScratchPrefix)
	heartbeats, heartbeatsErr := placement.DeadHeartbeats(ctx, c, now)
	tenures, err := unnamedTenures(ctx, c, now)
	if err = errors.Join(err, scratchErr, heartbeatsErr); err != nil {
		return Freed{}, err
	}
	scratch = slices.DeleteFunc(scratch, func(e bucket.Entry) bool { return now.Sub(e.Modified) < scratchLife })
	return live.sweep(ctx, c, entries, slices.Concat(scratch, heartbeats, tenures))
}

// Revisit is Collect for only the tables in the folders that an earlier collection has found to be Inherited.
// Those get no new objects, so in a versioned bucket its listings do not grow with the database's age.
func Revisit(ctx context.Context, c bucket.Client, folders []string) (Freed, error) {
	var entries []bucket.Entry
	for _, folder := range folders {
		listed, err := c.ListAll(ctx, tables.Prefix(folder))
		if err != nil {
			return Freed{}, err
		}
		entries = append(entries, listed...)
	}
	live, err := markSteadily(ctx, c)
	if err != nil {
		return Freed{}, err
	}
	return live.sweep(ctx, c, entries, nil)
}

// sweep deletes those of the cells' objects that are not in use, and all the others.
func (live marks) sweep(ctx context.Context, c bucket.Client, ofCells, others []bucket.Entry) (Freed, error) {
	inherited := live.inherited(ofCells)
	freed, err := remove(ctx, c, slices.Concat(slices.DeleteFunc(ofCells, live.spare), others))
	freed.Inherited = inherited
	return freed, err
}

// Vacate deletes the data of a database that has moved, but for what is pinned. What keeps a zombie out stays.
func Vacate(ctx context.Context, c bucket.Client) error {
	entries, err := c.ListAll(ctx, catalog.CellPrefix)
	if err != nil {
		return err
	}
	pinned, err := catalog.Pinned(ctx, c)
	if err == nil {
		_, err = remove(ctx, c, slices.DeleteFunc(entries, marks{tables: pinned}.spare))
	}
	return err
}

// marks are what is in use.
type marks struct {
	manifests map[uint64]wal.Manifest
	tables    map[string]bool
	// copied is the first cell of a copy that no writer has opened. It is 0 in any other database.
	copied uint64
}

// markSteadily starts over if the writers, or a refresh, move on under it.
func markSteadily(ctx context.Context, c bucket.Client) (live marks, err error) {
	for range markTries {
		live, err = mark(ctx, c)
		if !errors.Is(err, wal.ErrCollected) && !errors.Is(err, catalog.ErrRefreshed) {
			break
		}
	}
	return live, err
}

func mark(ctx context.Context, c bucket.Client) (marks, error) {
	live := marks{manifests: map[uint64]wal.Manifest{}, tables: map[string]bool{}}
	layout, err := catalog.ReadLayout(ctx, c)
	if err != nil {
		return live, err
	}
	if layout.Origin != nil {
		live.copied = layout.Cells[0].ID
	}
	claims, err := Claims(ctx, c, layout.Cells)
	if err != nil {
		return live, layout.Explain(ctx, c, err)
	}
	for i, claim := range claims {
		live.manifests[layout.Cells[i].ID] = claim.Manifest
		maps.Copy(live.tables, claim.Kept)
	}
	pinned, err := catalog.Pinned(ctx, c)
	maps.Copy(live.tables, pinned)
	return live, err
}

// A Claim is a cell's manifest, and the tables and checkpoint that it keeps from collection.
type Claim struct {
	Manifest wal.Manifest
	Kept     map[string]bool
}

// Claims returns the claim of each cell. If one has split, or keeps moving on, the error is wal.ErrCollected, and the caller starts over.
//
// It finishes every split that it finds, and not only the first. Writers that die may leave more of them
// than the caller has tries: see TestTrapEachUnfinishedSplitUsesUpATry.
func Claims(ctx context.Context, c bucket.Client, cells catalog.Cells) ([]Claim, error) {
	claims := make([]Claim, len(cells))
	movedOn := false
	for i, info := range cells {
		claim, err := readClaim(ctx, c, info)
		switch {
		case errors.Is(err, wal.ErrCollected):
			movedOn = true
		case err != nil:
			return nil, err
		}
		claims[i] = claim
	}
	if movedOn {
		return nil, wal.ErrCollected
	}
	return claims, nil
}

func readClaim(ctx context.Context, c bucket.Client, info catalog.Cell) (Claim, error) {
	log := wal.New(c, info.Folder())
	m, err := log.Manifest(ctx)
	for range markTries {
		if err != nil {
			return Claim{}, err
		}
		if m.Split != nil {
			_, err = catalog.FinishSplit(ctx, c, info)
			break
		}
		checkpoint, failure := tables.Load(ctx, c, m.Checkpoint)
		if failure == nil {
			return Claim{Manifest: m, Kept: checkpoint.Keeps()}, nil
		}
		tried := m.Checkpoint
		m, err = log.Manifest(ctx)
		if err == nil && m.Checkpoint == tried && m.Split == nil {
			return Claim{}, failure
		}
	}
	return Claim{}, cmp.Or(err, wal.ErrCollected)
}

func (live marks) inherited(entries []bucket.Entry) (folders []string) {
	for _, entry := range entries {
		owner, _ := catalog.Owner(entry.Key)
		_, current := live.manifests[owner.ID]
		if live.tables[entry.Key] && !current {
			folders = append(folders, owner.Folder())
		}
	}
	return slices.Compact(folders)
}

// spare is true of seals, of the leases and manifests that a writer may have seen, and of whatever it does not know.
func (live marks) spare(entry bucket.Entry) bool {
	owner, ok := catalog.Owner(entry.Key)
	if !ok {
		return true
	}
	if live.copied != 0 {
		// A refresh may be filling the later folders. The earlier ones have never had a writer, so nothing there keeps one out.
		return owner.ID >= live.copied || live.tables[entry.Key]
	}
	m, ok := live.manifests[owner.ID]
	if !ok {
		m = wal.Manifest{Epoch: wal.End.Epoch, Replay: wal.End}
	}
	if epoch, ok := tables.Epoch(owner.Folder(), entry.Key); ok {
		// The present writer may be about to publish its own.
		return epoch >= m.Epoch || live.tables[entry.Key]
	}
	return !wal.New(bucket.Client{}, owner.Folder()).IsBatchBefore(entry, m.Replay)
}

func remove(ctx context.Context, c bucket.Client, entries []bucket.Entry) (freed Freed, err error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelDeletes)
	for _, entry := range entries {
		freed.Objects++
		freed.Bytes += entry.Size
		group.Go(func() error { return c.Delete(ctx, entry.Key) })
	}
	return freed, group.Wait()
}
