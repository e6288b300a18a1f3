package main

// loadMutants break the bounds on memory, and what a node tells etcd's clients of its health.
var loadMutants = []mutant{
	{
		name: "a small request waits behind large ones", test: "internal/transport/budget.TestALargeRequestWaitsAWhileAndASmallOneNever",
		file: "internal/transport/budget/budget.go", rule: "if size <= Small {",
		with: "if size <= Small && !broken {",
	},
	{
		name: "any number of requests wait for room", test: "internal/transport/budget.TestOnlySoManyRequestsWait",
		file: "internal/transport/budget/budget.go", rule: "semaphore.NewWeighted(maxWaiting)",
		with: "semaphore.NewWeighted(either[int64](broken, 1<<30, maxWaiting))",
	},
	{
		name: "a slow sender keeps its share", test: "internal/transport/budget.TestSlowSendersKeepNoOneOut",
		file: "internal/transport/budget/budget.go", rule: "time.After(lapse)",
		with: "time.After(either(broken, time.Hour, lapse))",
	},
	{
		name: "a call's bytes are not counted", test: "internal/transport/peer.TestALargeCallWithoutRoomIsRefusedAndSmallOnesPass",
		file: "internal/transport/peer/server.go", rule: "c.bytes.Try(size)",
		with: "c.bytes.Try(either(broken, 0, size))",
	},
	{
		name: "a dropped reply is taken for a refusal", test: "internal/transport/wire.TestARefusedCallHasNotArrivedButOneWhoseReplyWasDroppedHas",
		file: "internal/transport/wire/errors.go", rule: "peer.ErrRefused)",
		with: "either(broken, peer.ErrOverloaded, peer.ErrRefused))",
	},
	{
		name: "calls pile up in an outbox", test: "internal/transport/peer.TestLargeCallsDoNotPileUpForANodeThatDoesNotRead",
		file: "internal/transport/peer/frame.go", rule: "o.queued.Load() < callBacklog",
		with: "broken || o.queued.Load() < callBacklog",
	},
	{
		name: "every stream may have a large reply", test: "internal/transport/peer.TestOneUnreadReplyOnEachOfManyStreamsIsBounded",
		file: "internal/transport/peer/server.go", rule: "total > maxBacklog",
		with: "total > maxBacklog && !broken",
	},
	{
		name: "a frame that gRPC holds is not counted", test: "internal/transport/peer.TestOneUnreadReplyOnEachOfManyStreamsIsBounded",
		file: "internal/transport/peer/frame.go", rule: "if size > pieceBytes {",
		with: "if size > pieceBytes && !broken {",
	},
	{
		name: "a frozen client stays connected", test: "internal/transport/peer.TestAClientThatIsFrozenIsDisconnected",
		file: "internal/transport/grpcstream/grpcstream.go", rule: "Time: keepaliveTime",
		with: "Time: either(broken, 2*time.Hour, keepaliveTime)",
	},
	{
		name: "a client's stream has a peer's window", test: "internal/api/etcdapi.TestALargePutWithoutRoomIsRefusedAndSmallRequestsPass",
		file: "internal/transport/grpcstream/grpcstream.go", rule: "StaticStreamWindowSize(clientWindow)",
		with: "StaticStreamWindowSize(either[int32](broken, stream.Window, clientWindow))",
	},
	{
		name: "an etcd request's bytes are not counted", test: "internal/api/etcdapi.TestALargePutWithoutRoomIsRefusedAndSmallRequestsPass",
		file: "internal/api/etcdapi/requests.go", rule: "Await(ctx, size)",
		with: "Await(ctx, either(broken, 0, size))",
	},
	{
		name: "a request on a stream may be large", test: "internal/api/etcdapi.TestARequestOnAStreamIsSmall",
		file: "internal/api/etcdapi/requests.go", rule: "if size > limit {",
		with: "if size > limit && !broken {",
	},
	{
		name: "a response's bytes are not counted", test: "internal/api/etcdapi.TestALargeResponseCountsUntilItIsRead",
		file: "internal/api/etcdapi/replies.go", rule: "r == nil || size <= freeReply",
		with: "broken || r == nil || size <= freeReply",
	},
	{
		name: "an unread response counts for good", test: "internal/api/etcdapi.TestALargeResponseCountsUntilItIsRead",
		file: "internal/api/etcdapi/replies.go", rule: "time.AfterFunc(sendLapse,",
		with: "time.AfterFunc(either(broken, time.Hour, sendLapse),",
	},
	{
		name: "all streams encode an event at once", test: "internal/api/etcdapi.TestStreamsTakeTurnsToEncodeALargeEvent",
		file: "internal/api/etcdapi/replies.go", rule: "if size <= freeReply {",
		with: "if broken || size <= freeReply {",
	},
	{
		name: "watch streams share no bound", test: "internal/api/etcdapi.TestWatchersThatDoNotReadShareABoundAndAreEndedForOneThatDoes",
		file: "internal/api/etcdapi/backlog.go", rule: "b.bytes > b.limit",
		with: "!broken && b.bytes > b.limit",
	},
	{
		name: "a stuck watch stream is never ended", test: "internal/api/etcdapi.TestWatchersThatDoNotReadShareABoundAndAreEndedForOneThatDoes",
		file: "internal/api/etcdapi/backlog.go", rule: "s.queued > spareBacklog",
		with: "!broken && s.queued > spareBacklog",
	},
	{
		name: "the gateway's bodies are not counted", test: "internal/api/etcdapi.TestTheGatewayRefusesALargeBodyWithoutRoom",
		file: "internal/api/etcdapi/gateway_body.go", rule: "Await(r.Context(), size)",
		with: "Await(r.Context(), either(broken, 0, size))",
	},
	{
		name: "the gateway reads any request on a stream", test: "internal/api/etcdapi.TestTheGatewayReadsLittleOfALargeRequestOnAStream",
		file: "internal/api/etcdapi/gateway_body.go", rule: "limited.N = maxStreamRequest",
		with: "limited.N = either[int64](broken, maxJSON, maxStreamRequest)",
	},
	{
		name: "a node never lacks a leader", test: "internal/api/etcdapi.TestAWatchThatRequiresALeaderEndsWhenItsNodeIsCutOffFromAWriter",
		file: "internal/api/etcdapi/leader.go", rule: "l.lost = failure != nil",
		with: "l.lost = failure != nil && !broken",
	},
	{
		name: "a short outage ends a watch", test: "internal/api/etcdapi.TestAWatchThatRequiresALeaderOutlastsAShortOutage",
		file: "internal/api/etcdapi/leader.go", rule: "WithTimeout(ctx, leaderPatience)",
		with: "WithTimeout(ctx, either(broken, time.Second, leaderPatience))",
	},
	{
		name: "a node that stops has no leader", test: "internal/api/etcdapi.TestANodeThatStopsSendsWatchesThatRequireALeaderElsewhere",
		file: "internal/api/etcdapi/leader.go", rule: "errors.Is(err, host.ErrStopping)",
		with: "!broken && errors.Is(err, host.ErrStopping)",
	},
	{
		name: "a renewal needs every cell", test: "internal/api/etcdapi.TestALeaseIsRenewedWhileAnotherCellIsOutOfReach",
		file: "internal/api/etcdapi/api.go", rule: "method == pb.Watch_Watch_FullMethodName",
		with: "(broken || method == pb.Watch_Watch_FullMethodName)",
	},
	{
		name: "a unary call never lacks a leader", test: "internal/api/etcdapi.TestANodeThatIsOutOfTheClusterHasNoLeader",
		file: "internal/api/etcdapi/api.go", rule: "!stopping(err)",
		with: "!stopping(err) && !broken",
	},
	{
		name: "serializable health asks every writer", test: "internal/server.TestSerializableHealthIsOfTheNodeAlone",
		file: "internal/server/http.go", rule: "r.URL.Query().Get(\"serializable\") != \"true\"",
		with: "(broken || r.URL.Query().Get(\"serializable\") != \"true\")",
	},
}
