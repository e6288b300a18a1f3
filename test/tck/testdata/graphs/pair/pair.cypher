CREATE (:Town {name: 'Ely'})-[:ROAD {miles: 17}]->(:City {name: 'Cambridge'});
