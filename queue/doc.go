// Package queue keeps jobs in a Picket database, and runs them in any number of processes.
//
// A job is enqueued in the caller's transaction, and finished in another. Its handler may run more than once,
// but at most one transaction that calls [Job.Finish] commits. So what that transaction writes is there exactly once.
// What a handler does outside the database, such as sending an email, may be done twice.
//
// One call of [Queue.Work] takes jobs in the order in which they were enqueued. Several keep to it only roughly, so that
// they need not take turns. A job that fails, or passes its time limit, waits and then goes to the back of the queue.
// After its last attempt it is kept among the failed jobs. Time limits and waits follow the database's clock, not the workers'.
//
// # Stored keys
//
// A queue's keys are ordinary ones, under "queue/NAME/". In NAME, % is written %25 and / is written %2F.
// Later versions will read what is described here.
//
//	Key                   Value
//	ready/TICKET          a job that no worker has yet
//	head                  a TIME; no ready key is below it
//	taken/TICKET          a job that a worker has
//	schedule/TIME/TICKET  empty if the taken job's time limit ends then, or else a job that is to be ready then
//	floor                 a TIME; no schedule key is below it
//	failed/ID             a job that has had its last attempt
//
// A TICKET is what [picket.Tx.Append] adds to a prefix. A job gets a new one each time that it is ready, and its first is its ID.
// A TIME is a revision in 16 decimal digits. Revisions rise by 8192 in a millisecond.
//
// A job is a JSON object, a newline, and the payload. The object has those of these fields that are not zero or empty:
// "id", once the job has been taken; "attempts", how many have begun; "due", the TIME of a taken job's schedule key;
// and "error", why the last attempt failed.
//
// Deleted keys stay for the database's retention, and are slow to pass. The head and the floor let scans start beyond them.
// So restore or copy all of a queue's keys or none, and do not sync them with package reconcile.
package queue
