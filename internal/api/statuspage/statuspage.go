// Package statuspage shows a cluster in a browser. It changes nothing, and loads nothing from elsewhere.
package statuspage

import (
	"bytes"
	"context"
	"embed"
	"html/template"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/tools/inspect"
)

//go:embed page.html page.css page.js
var files embed.FS

var layout = template.Must(template.ParseFS(files, "page.html"))

const (
	readTimeout = 3 * time.Second
	// However many watch, a node reads the leases and manifests of about this many cells a second.
	cellsPerSecond = 16
)

type handler struct {
	member   *cluster.Member
	settings catalog.Settings

	turn  *semaphore.Weighted // guards what follows
	cells []inspect.CellStatus
	read  time.Time
}

// Add puts the page at the root, before the member starts.
func Add(mux *http.ServeMux, member *cluster.Member) {
	settings := member.Catalog.Settings
	if member.Retention != nil {
		settings.Retention = codec.Duration(*member.Retention)
	}
	mux.Handle("GET /{$}", &handler{member: member, settings: settings, turn: semaphore.NewWeighted(1)})
	mux.Handle("GET /page.css", http.FileServerFS(files))
	mux.Handle("GET /page.js", http.FileServerFS(files))
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), readTimeout)
	defer cancel()
	f := facts{self: h.member.Name, settings: h.settings}
	f.members, f.reports = h.member.Reports(ctx)
	f.cells, f.read, f.trouble = h.readCells(ctx)
	f.now = time.Now()

	var body bytes.Buffer
	if err := layout.Execute(&body, f.page()); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'")
	w.Header().Set("Cache-Control", "no-store")
	_, _ = body.WriteTo(w) // a failure is the client's to notice
}

// readCells returns the last that were read, with an error if the bucket has not given later ones.
func (h *handler) readCells(ctx context.Context) ([]inspect.CellStatus, time.Time, error) {
	if err := h.turn.Acquire(ctx, 1); err != nil {
		return nil, time.Time{}, err
	}
	defer h.turn.Release(1)
	cells := h.member.Cells()
	if time.Since(h.read) < time.Second*time.Duration(max(len(cells), cellsPerSecond/2))/cellsPerSecond {
		return h.cells, h.read, nil
	}
	now := time.Now()
	fresh, err := inspect.ReadCells(ctx, h.member.Bucket, cells, now)
	if err == nil {
		h.cells, h.read = fresh, now
	}
	return h.cells, h.read, err
}
