Feature: What the engine does

  Background:
    Given the pair graph

  Scenario Outline: A value is itself
    When executing query:
      """
      RETURN <expression> AS v
      """
    Then the result should be, in any order:
      | v       |
      | <value> |
    And no side effects

    Examples:
      | expression          | value                  |
      | 0.0 / 0.0           | NaN                    |
      | 1e3                 | 1000.0                 |
      | "it's"              | 'it\'s'                |
      | {b: [1, null], a:2} | {a: 2, b: [1, null]}   |

  Scenario: A path has its directions
    When executing query:
      """
      MATCH p = (c:City)<-[r]-() RETURN c, r, p
      """
    Then the result should be, in order:
      | c                           | r                   | p                                                                       |
      | (:City {name: 'Cambridge'}) | [:ROAD {miles: 17}] | <(:City {name: 'Cambridge'})<-[:ROAD {miles: 17}]-(:Town {name: 'Ely'})> |

  Scenario: The order of rows may count where that of elements does not
    And parameters are:
      | lists | [[2, 1], [3]] |
    When executing query:
      """
      UNWIND $lists AS list RETURN list
      """
    Then the result should be, in order (ignoring element order for lists):
      | list   |
      | [1, 2] |
      | [3]    |

  Scenario: Side effects are the difference between two graphs
    And having executed:
      """
      CREATE (:Ruin)
      """
    When executing query:
      """
      MATCH (t:Town)-[r]->(c), (ruin:Ruin)
      SET t.name = 'Soham', c.name = c.name
      DELETE r, ruin
      CREATE (:Town:Port)-[:RIVER]->(t)
      """
    Then the result should be empty
    And the side effects should be:
      | +nodes         | 1 |
      | -nodes         | 1 |
      | +relationships | 1 |
      | -relationships | 1 |
      | +labels        | 1 |
      | -labels        | 1 |
      | +properties    | 1 |
      | -properties    | 2 |
    When executing control query:
      """
      MATCH (t:Town) RETURN t.name
      """
    Then the result should be, in any order:
      | t.name  |
      | null    |
      | 'Soham' |

  Scenario Outline: An error is raised, and leaves nothing
    When executing query:
      """
      <query>
      """
    Then a <class> should be raised at <phase>: <detail>

    Examples:
      | query                              | class                        | phase        | detail              |
      | RETURN x                           | SyntaxError                  | compile time | UndefinedVariable   |
      | RETURN x                           | SyntaxError                  | any time     | *                   |
      | RETURN $x                          | ParameterMissing             | compile time | *                   |
      | MATCH (t:Town) CREATE () DELETE t  | ConstraintVerificationFailed | runtime      | DeleteConnectedNode |
