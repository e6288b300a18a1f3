Feature: What the engine does not do. Each name is part of the reason for which its scenario must fail.

  Background:
    Given the pair graph

  Scenario Outline: the rows differ
    When executing query:
      """
      MATCH p = (t)-[r]->() RETURN <expression> AS v
      """
    Then the result should be, in any order:
      | v       |
      | <value> |

    Examples:
      | expression | value                                                                    |
      | 1          | 1.0                                                                      |
      | 1          | '1'                                                                      |
      | 0.0 / 0.0  | null                                                                     |
      | [1, 2]     | [2, 1]                                                                   |
      | {a: null}  | {}                                                                       |
      | t          | ({name: 'Ely'})                                                          |
      | t          | (:Town)                                                                  |
      | r          | [:RAIL {miles: 17}]                                                      |
      | p          | <(:Town {name: 'Ely'})<-[:ROAD {miles: 17}]-(:City {name: 'Cambridge'})> |

  Scenario Outline: <reason>
    When executing query:
      """
      <query>
      """
    Then the result should be, <order>:
      | v |
      | 1 |
      | 2 |
    And no side effects

    Examples:
      | query                                 | order        | reason                    |
      | UNWIND [2, 1] AS v RETURN v           | in order     | the rows are out of order |
      | UNWIND [1, 2, 2] AS v RETURN v        | in any order | the rows differ           |
      | UNWIND [1, 2] AS w RETURN w           | in any order | the columns are           |
      | UNWIND [1, 2] AS v CREATE () RETURN v | in any order | the side effects are      |
      | RETURN v                              | in any order | unexpected SyntaxError    |
      | UNWIND [1, 2] AS v RETURN v           | in no order  | is unknown                |

  Scenario Outline: <reason>
    When executing query:
      """
      <query>
      """
    Then <step>

    Examples:
      | query     | step                                                           | reason                     |
      | RETURN 1  | the result should be empty                                     | the result should be empty |
      | RETURN x  | the result should be empty                                     | unexpected SyntaxError     |
      | RETURN x  | no side effects                                                | ends with no check         |
      | RETURN 1  | a SyntaxError should be raised at any time: *                  | there is no error          |
      | RETURN x  | a TypeError should be raised at compile time: *                | the error should be        |
      | RETURN x  | a SyntaxError should be raised at runtime: UndefinedVariable   | the error should be        |
      | RETURN x  | a SyntaxError should be raised at any time: InvalidAggregation | the error should be        |

  Scenario: the side effects are
    When executing query:
      """
      CREATE (:Town)
      """
    Then the result should be empty
    And the side effects should be:
      | +nodes  | 1 |
      | +labels | 1 |

  Scenario: cannot read the scenario's value
    And parameters are:
      | list | [1, 2 |

  Scenario: the engine has no procedures
    And there exists a procedure test.nothing() :: ():
      | unused |

  Scenario: there is no graphs
    And the missing graph
