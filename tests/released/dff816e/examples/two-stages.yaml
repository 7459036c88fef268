# turnlab batch, format 1
notebook: parameters.ipynb
parameters: {limit: 3}
matrix:
  max_cutoff: [0.2]
then:
  - {notebook: parameters.ipynb, name: after, parameters: {corpus: "{out}/parameters,max_cutoff=0.2"}}
