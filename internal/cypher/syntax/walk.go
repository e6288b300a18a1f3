package syntax

// Walk visits an expression and all its parts, but not what is inside a Subquery.
func Walk(e Expr, visit func(Expr)) {
	visit(e)
	if projection, ok := e.(*MapProjection); ok {
		visit(projection.Subject)
	}
	for _, operand := range Operands(e) {
		Walk(*operand, visit)
	}
}
