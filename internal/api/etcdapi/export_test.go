package etcdapi

import "golang.org/x/sync/semaphore"

// LimitResponses replaces the budgets for responses and for watches' events, before any call.
func (a *API) LimitResponses(replies, sending int64, backlog int) {
	a.replies = semaphore.NewWeighted(replies)
	a.sending = semaphore.NewWeighted(sending)
	a.hub.backlog.limit = backlog
}

// Backlog returns the bytes that the watch streams have yet to send.
func (a *API) Backlog() int {
	a.hub.mu.Lock()
	defer a.hub.mu.Unlock()
	return a.hub.backlog.bytes
}
