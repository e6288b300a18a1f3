package main

import "context"

func runMutants(context.Context, *workshop, bool) error { return nil }
